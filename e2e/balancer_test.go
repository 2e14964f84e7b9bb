//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/e2e/lab"
)

// TestBehindABalancer uses three nodes behind haproxy. The benchmark counts the requests that fail.
func TestBehindABalancer(t *testing.T) {
	runIsolated(t, lab.Options{Version: "1.34.0", Nodes: 3, Shape: "worker"},
		scenario{"a stand-in serves while etcd is replaced", standInOnOtherMembers},
		scenario{"hooks drain the balancer", hooksDrainTheBalancer},
	)
}

func standInOnOtherMembers(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	load, start := node.StartLoad(), time.Now()
	run := node.StartKubestep(slices.Concat([]string{"upgrade", "--to=1.34.3", "--etcd=3.6.12"}, unattended)...)
	run.WaitForOutput("stopping etcd")
	node.Must("kubectl", "--server=https://"+node.APIServer(), "create", "configmap", "without-the-member")
	readAnswer(t, run.Wait(), exitDone).results("etcd done", "apiserver done", "controller-manager done", "scheduler done")
	wantNoWriteLost(t, load)
	wantNoStandIn(t, node)
	wantReadySince(t, cluster.Nodes[1], node, start)
}

func wantReadySince(t *testing.T, asking, node *lab.Node, since time.Time) {
	t.Helper()
	if slices.Contains(asking.NotReadySince(since), node.Name) {
		t.Errorf("%s went NotReady", node.Name)
	}
}

func hooksDrainTheBalancer(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	wantState := func(want string) {
		t.Helper()
		if got := node.MustSh(lab.AskHAProxy("show stat") + " | grep ^apiserver,cp1, | cut -d, -f18"); !strings.HasPrefix(got, want) {
			t.Fatalf("haproxy has the node as %s, want %s", got, want)
		}
	}
	start := time.Now()
	args := []string{"upgrade", "--to=1.34.3", "--etcd=3.6.12", withoutStandIn}
	run := node.StartKubestep(slices.Concat(args, unattended, lab.HAProxyHooks())...)
	run.WaitForOutput("stopping etcd")
	kill(t, run)
	wantState("MAINT")
	change(t, node, exitDone, args...)
	wantState("UP")

	run = node.StartKubestep(slices.Concat([]string{"rollback", withoutStandIn}, unattended)...)
	run.WaitForOutput("stopping kube-apiserver")
	wantState("MAINT")
	readAnswer(t, run.Wait(), exitDone)
	wantState("UP")
	wantReadySince(t, cluster.Nodes[1], node, start)
}
