//go:build e2e

package e2e_test

import (
	"fmt"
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
	text := asking.Must("kubectl", "get", "node", node.Name, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].lastTransitionTime}`)
	if changed, err := time.Parse(time.RFC3339, text); err != nil || changed.After(since) {
		t.Errorf("%s was not Ready until %s (%v)", node.Name, text, err)
	}
}

// The hooks are those of docs/runbook.md.
func hooksDrainTheBalancer(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	const haproxy = `exec 3<>/dev/tcp/lb/9999; echo "%s" >&3; cat <&3`
	hook := func(state string) string {
		return "bash -c '" + fmt.Sprintf(haproxy, "set server apiserver/$KUBESTEP_NODE state "+state) + "'"
	}
	wantState := func(want string) {
		t.Helper()
		if got := node.MustSh(fmt.Sprintf(haproxy, "show stat") + " | grep ^apiserver,cp1, | cut -d, -f18"); !strings.HasPrefix(got, want) {
			t.Fatalf("haproxy has the node as %s, want %s", got, want)
		}
	}
	start := time.Now()
	args := []string{"upgrade", "--to=1.34.3", "--etcd=3.6.12", withoutStandIn}
	run := node.StartKubestep(slices.Concat(args, unattended, []string{"--before-api-down", hook("maint"), "--after-api-up", hook("ready")})...)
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
