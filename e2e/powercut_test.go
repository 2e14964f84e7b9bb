//go:build e2e

package e2e_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

const powerCutSnapshot = "/root/snapshot.db"

// TestPowerCuts cuts the power of a virtual machine at each phase of a command. The same command must then end with a
// healthy cluster that has every acknowledged write. Booting is slow, so the cuts share a machine until one fails.
func TestPowerCuts(t *testing.T) {
	other := func(current string, both ...string) string { return both[1-slices.Index(both, current)] }
	upgrade := func(flags ...string) func(*lab.Node) []string {
		return func(node *lab.Node) []string {
			return append([]string{"upgrade", "--to=" + other(tagOf(node, apiServer), "1.34.0", "1.34.3")}, flags...)
		}
	}
	const noRenewal, onlyAPIServer = "--renew-certs=false", "--component=kube-apiserver"
	etcd := func(node *lab.Node) []string {
		return []string{"upgrade", noRenewal, "--etcd=" + other(tagOf(node, "etcd"), "3.6.5", "3.6.12")}
	}
	restore := func(node *lab.Node) []string {
		node.MustSh("rm -f " + powerCutSnapshot + "; kubestep etcd snapshot " + powerCutSnapshot)
		return []string{"etcd", "restore", powerCutSnapshot}
	}
	reservation := lab.Reserve(t)
	defer reservation.Release()
	var reusable *lab.Cluster
	machine := func(t *testing.T) (cluster *lab.Cluster) {
		if cluster, reusable = reusable, nil; cluster == nil {
			return reservation.Start(t, lab.Options{Version: "1.34.0", Kind: "vm-apparmor"})
		}
		return cluster.With(t)
	}
	for _, cut := range []struct {
		name, at string
		command  func(*lab.Node) []string
	}{
		{"upgrade renewing", "renewing the certificates", upgrade(withoutStandIn)},
		{"upgrade stopping", "stopping kube-apiserver", upgrade(noRenewal, onlyAPIServer)},
		{"upgrade starting", "starting kube-apiserver", upgrade(noRenewal, onlyAPIServer, withoutStandIn)},
		{"upgrade settling", "settling", upgrade(noRenewal, onlyAPIServer, withoutStandIn)},
		{"etcd snapshot", "taking an etcd snapshot", etcd},
		{"etcd stopping", "stopping etcd", etcd},
		{"etcd starting", "starting etcd", etcd},
		{"restore unpacking", "unpacking the snapshot", restore},
		{"restore stopping", "stopping etcd", restore},
		{"restore replacing", "replacing etcd's data", restore},
		{"restore serving", "settling", restore},
	} {
		t.Run(cut.name, func(t *testing.T) {
			cluster := machine(t)
			node := cluster.Nodes[0]
			before := "before-" + strings.ReplaceAll(cut.name, " ", "-")
			writeObject(t, node, before)
			cutPower(t, node, cut.command(node), cut.at)
			node.Must("kubectl", "get", "configmap", before)
			if !t.Failed() {
				reusable = cluster
			}
		})
	}
	t.Run("what was not synced is lost", func(t *testing.T) { losesWhatWasNotSynced(t, machine(t).Nodes[0]) })
}

// tagOf returns the release in a component's manifest.
func tagOf(node *lab.Node, component string) string {
	return regexp.MustCompile(`image: .*:v?([\d.]+)`).FindStringSubmatch(node.ReadFile(lab.Manifest(component)))[1]
}

// cutPower cuts the power once the command has printed a text, and runs the command again.
func cutPower(t *testing.T, node *lab.Node, command []string, at string) {
	args := slices.Concat(command, []string{unrehearsed}, unattended)
	// A restore is meant to lose what is written before it has served.
	var writer *lab.Process
	if !slices.Contains(command, "restore") {
		writer = startWriter(node)
	}
	// The first command must not end before the cut.
	node.StartKubestep(append(args, "--settle=1m")...).WaitForOutput(at)
	if writer == nil && at == "settling" {
		writer = startWriter(node)
	}
	node.Reboot()

	readAnswer(t, node.Kubestep(args...), exitDone)
	node.WaitHealthy()
	wantOnlyFourManifests(node)
	if writer != nil {
		wantAcknowledgedWrites(t, node, writer)
	}
	if version, isUpgrade := strings.CutPrefix(command[1], "--to="); isUpgrade {
		node.MustSh("/proc/$(pgrep -x kube-apiserver)/exe --version | grep " + version)
	}
}

// startWriter prints the name of each object that the API has acknowledged. The output is kept on the host.
func startWriter(node *lab.Node) *lab.Process {
	writer := node.Start("bash", "-c", `awk '/client-(certificate|key)-data/ {print $2}' $KUBECONFIG | base64 -d >/run/admin.pem
		for i in $(seq -f "$(date +%s)-%g" 5000); do
			curl -fsk -m 5 -o /dev/null --cert /run/admin.pem -H 'Content-Type: application/json' -d '{"metadata": {"name": "w'$i'"}}' \
				https://cp1:6443/api/v1/namespaces/default/configmaps && echo configmap/w$i
			sleep 0.5
		done`)
	writer.WaitForOutput("configmap/")
	return writer
}

func wantAcknowledgedWrites(t *testing.T, node *lab.Node, writer *lab.Process) {
	t.Helper()
	want, _ := writer.Lines()
	stored := strings.Fields(node.Must("kubectl", "get", "configmaps", "-o", "name"))
	for _, line := range want {
		if !slices.Contains(stored, line.Text) {
			t.Errorf("the acknowledged write of %s is lost", line.Text)
		}
	}
	t.Logf("%d writes were acknowledged", len(want))
}

// losesWhatWasNotSynced shows that the other cuts can fail.
func losesWhatWasNotSynced(t *testing.T, node *lab.Node) {
	node.MustSh("echo kept >/root/synced; sync /root/synced /root; echo lost >/root/not-synced")
	node.Reboot()
	if got := node.MustSh("cat /root/synced /root/not-synced || true"); got != "kept" {
		t.Errorf("after the cut, the files hold %q", got)
	}
}
