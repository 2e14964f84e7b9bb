//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

func TestStandIn(t *testing.T) {
	runShared(t, oneNode, (*lab.Cluster).StartProxy,
		scenario{"the load detects a loss", loadDetectsLoss},
		scenario{"bad image", standInCatchesCrash},
		scenario{"killed", standInOutlivesKubestep},
		scenario{"no outage", standInServes},
		scenario{"killed in every phase", standInKilledInEveryPhase},
		scenario{"one address", standInWithBindAddress},
	)
}

// Every check for lost writes relies on the load program, so this one gives it a loss and an outage to report.
func loadDetectsLoss(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	load := node.StartLoad(node.Address+":1", lab.ServiceAddress) // the first refuses, to be passed over
	node.MustSh(`kubectl -n "$(kubectl get namespaces -o name | sed -n 's|.*/load-|load-|p')" delete --wait=false configmap write-1`)
	node.MustSh(`iptables -I INPUT -p tcp --dport 6443 -j REJECT --reject-with tcp-reset; sleep 2; iptables -D INPUT 1`)
	report := load.Stop()
	if report.Lost != 1 || report.Acknowledged >= report.Writes || len(report.WriteGaps) == 0 || len(report.ControllerGaps) == 0 || !report.Recovered {
		t.Errorf("got %+v, want one write lost, some refused, gaps and a recovery", report)
	}
}

func wantNoStandIn(t *testing.T, node *lab.Node) {
	t.Helper()
	node.MustSh(`test "$(ls -A /etc/kubernetes/manifests | grep -c kubestep)" = 0; test -z "$(ls -A /run/kubestep)"
		test -z "$(kubectl get endpointslice kubestep-stand-in --ignore-not-found -o name)"`)
	if left := node.Containers("kubestep-stand-in"); len(left) > 0 {
		t.Errorf("the stand-in still runs: %v", left)
	}
}

func standInCatchesCrash(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	cluster.Image("registry.k8s.io/kube-apiserver:v1.34.9", lab.Crash)
	server := node.Running("kube-apiserver")
	change(t, node, exitUndone, "upgrade", unrehearsed, "--to=1.34.9", "--component=kube-apiserver", "--stand-in").results("apiserver rolled-back").says(lab.CrashMessage)
	if node.Running("kube-apiserver").ID != server.ID {
		t.Error("the real API server was restarted")
	}
	wantNoStandIn(t, node)
}

// The benchmark measures the gaps. Here clients must be served while the real server is gone.
func standInServes(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	direct, viaService := node.StartLoad(), node.StartLoad(lab.ServiceAddress)
	run := node.StartKubestep(slices.Concat([]string{"upgrade", "--to=1.34.3", "--component=kube-apiserver"}, unattended)...)
	run.WaitForOutput("the old API server is shutting down")
	node.Must("kubectl", "create", "configmap", "direct")
	node.Must("kubectl", "--server=https://"+lab.ServiceAddress, "create", "configmap", "through-the-service")
	readAnswer(t, run.Wait(), exitDone).results("apiserver done")
	wantNoWriteLost(t, direct)
	wantNoWriteLost(t, viaService)
	wantNoStandIn(t, node)
}

// With --bind-address, the API server calls itself from the address that the node's other clients use too.
func standInWithBindAddress(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.MustSh("sed 's/.*--advertise-address=\\(.*\\)/&\\n    - --bind-address=\\1/' " + lab.Manifest(apiServer) + " >/root/kube-apiserver.yaml")
	change(t, node, exitDone, "apply", "/root/kube-apiserver.yaml", unrehearsed)
	client := node.Start("bash", "-c", `for i in $(seq 5000); do
		[ -e /run/enough ] && break
		curl -fsS -m 5 -o /dev/null --cacert /etc/kubernetes/pki/ca.crt https://cp1:6443/version && echo answered; sleep 0.03
	done`)
	change(t, node, exitDone, "restart", apiServer, "--stand-in", unrehearsed)
	node.Must("touch", "/run/enough")
	result := client.Wait()
	if answered := strings.Count(result.Stdout, "answered"); answered < 100 || result.Stderr != "" {
		t.Errorf("%d new connections were answered, and these failed:\n%s", answered, result.Stderr)
	} else {
		t.Logf("%d new connections were answered, and none failed", answered)
	}
}

func standInKilledInEveryPhase(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	for _, phase := range []string{
		"starting the stand-in", "the stand-in is healthy", "new connections go to the stand-in", "is shutting down",
		"starting kube-apiserver", "kube-apiserver is healthy", "removing the stand-in",
	} {
		interrupt(t, node, sigkill, []string{"restart", apiServer, unrehearsed}, func(run *lab.Process) { run.WaitForOutput(phase) })
		wantNoStandIn(t, node)
	}
}

func standInOutlivesKubestep(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	args := []string{"restart", "kube-apiserver"}
	run := node.StartKubestep(slices.Concat(args, unattended)...)
	run.WaitForOutput("the old API server is shutting down")
	kill(t, run)
	node.MustSh(`test "$(readlink /etc/kubernetes/manifests/kubestep-stand-in.yaml)" = /run/kubestep/kubestep-stand-in.yaml`)
	change(t, node, exitDone, args...).results("apiserver done")
	wantNoStandIn(t, node)
}
