//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestPowerCuts cuts the power of a virtual machine at each phase of a command. The same command must then end with a
// healthy cluster that has every acknowledged write.
func TestPowerCuts(t *testing.T) {
	const snapshot = "/root/snapshot.db"
	upgrade, etcd, restore := []string{"upgrade", "--to=1.34.3"}, []string{"upgrade", "--etcd=3.6.12"}, []string{"etcd", "restore", snapshot}
	for _, cut := range []struct {
		name    string
		command []string
		at      string
	}{
		{"upgrade renewing", upgrade, "renewing the certificates"},
		{"upgrade stopping", upgrade, "stopping kube-apiserver"},
		{"upgrade starting", upgrade, "starting kube-apiserver"},
		{"upgrade between steps", upgrade, "kube-controller-manager: done"},
		{"upgrade settling", upgrade, "settling"},
		{"etcd snapshot", etcd, "taking an etcd snapshot"},
		{"etcd stopping", etcd, "stopping etcd"},
		{"etcd starting", etcd, "starting etcd"},
		{"restore unpacking", restore, "unpacking the snapshot"},
		{"restore stopping", restore, "stopping etcd"},
		{"restore replacing", restore, "replacing etcd's data"},
		{"restore serving", restore, "settling"},
	} {
		t.Run(cut.name, func(t *testing.T) {
			node := lab.Start(t, lab.Options{Version: "1.34.0", Kind: "vm-apparmor"}).Nodes[0]
			writeObject(t, node, "before")
			node.Must("kubestep", "etcd", "snapshot", snapshot)

			// A restore is meant to lose what is written before it has served.
			var writer *lab.Process
			if !slices.Equal(cut.command, restore) {
				writer = startWriter(node)
			}
			run := node.StartKubestep(append(cut.command, "--yes")...)
			run.WaitForOutput(cut.at)
			if writer == nil && cut.at == "settling" {
				writer = startWriter(node)
			}
			node.Reboot()

			readAnswer(t, node.Kubestep(append(cut.command, "--yes", "-o", "json")...), exitDone)
			node.WaitHealthy()
			wantOnlyFourManifests(node)
			wantAcknowledgedWrites(t, node, writer)
			if slices.Equal(cut.command, upgrade) {
				wantProcesses(t, node, "1.34.3")
			}
		})
	}
}

// startWriter prints the name of each object that the API has acknowledged. The output is kept on the host.
func startWriter(node *lab.Node) *lab.Process {
	writer := node.Start("bash", "-c", `awk '/client-(certificate|key)-data/ {print $2}' $KUBECONFIG | base64 -d >/run/admin.pem
		for i in $(seq 5000); do
			curl -fsk -m 5 -o /dev/null --cert /run/admin.pem -H 'Content-Type: application/json' -d '{"metadata": {"name": "w'$i'"}}' \
				https://cp1:6443/api/v1/namespaces/default/configmaps && echo configmap/w$i
			sleep 0.5
		done`)
	writer.WaitForOutput("configmap/")
	return writer
}

func wantAcknowledgedWrites(t *testing.T, node *lab.Node, writer *lab.Process) {
	t.Helper()
	want := []string{"configmap/before"}
	if writer != nil {
		lines, _ := writer.Lines()
		for _, line := range lines {
			want = append(want, line.Text)
		}
	}
	stored := strings.Fields(node.Must("kubectl", "get", "configmaps", "-o", "name"))
	for _, name := range want {
		if !slices.Contains(stored, name) {
			t.Errorf("the acknowledged write of %s is lost", name)
		}
	}
	t.Logf("%d writes were acknowledged", len(want))
}

// TestAPowerCutLosesWhatWasNotSynced shows that TestPowerCuts can fail.
func TestAPowerCutLosesWhatWasNotSynced(t *testing.T) {
	node := lab.Start(t, lab.Options{Version: "1.34.0", Kind: "vm-apparmor"}).Nodes[0]
	node.MustSh("echo kept >/root/synced; sync /root/synced /root; echo lost >/root/not-synced")
	node.Reboot()
	if got := node.MustSh("cat /root/synced /root/not-synced || true"); got != "kept" {
		t.Errorf("after the cut, the files hold %q", got)
	}
}
