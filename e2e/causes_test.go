//go:build e2e

package e2e_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"kubestep/e2e/lab"
)

// TestCauses has pods fail for reasons that are not the step's, and follows each hint.
func TestCauses(t *testing.T) {
	runIsolated(t, oneNode,
		scenario{"etcd runs out of space", noSpaceDuringSettle},
		scenario{"a repair that leaves something down", repairLeavesSchedulerDown},
		scenario{"a missing etcd", repairsMissingEtcd},
	)
}

func noSpaceDuringSettle(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	change(t, node, exitDone, "apply", withFlags(node, "etcd", "--quota-backend-bytes=16000000"))
	run := node.StartKubestep(upgradeClients("--yes", "--settle=2m", "-o", "json")...)
	run.WaitForOutput("settling")
	node.MustSh(`head -c 900000 /dev/zero >/root/large
		for i in $(seq 30); do kubectl create configmap large-$i --from-file=/root/large || break; done`)
	a := readAnswer(t, run.Wait(), exitFailed).results("controller-manager done", "scheduler done")
	if !strings.Contains(a.Error, "NOSPACE") || !strings.Contains(a.Hint, "--quota-backend-bytes") {
		t.Fatalf("want the alarm and its cure: %v", a.result)
	}
	change(t, node, exitRefused, "restart", "etcd").finds("error", "etcd-alarm")
	change(t, node, exitDone, "apply", withFlags(node, "etcd", "--quota-backend-bytes=2000000000")).results("etcd done")
	writeObject(t, node, "after-the-alarm")
	wantClients(t, node, "1.34.3")
}

func repairLeavesSchedulerDown(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	good := node.ReadFile(lab.Manifest(controllerManager))
	for _, component := range []string{scheduler, controllerManager} {
		old := node.Running(component)
		node.Replace(lab.Manifest(component), "--leader-elect=", "--leader-elekt=")
		node.Eventually("test ! -e /proc/" + strconv.Itoa(old.PID))
	}
	node.WriteFile(editedManifest, good)
	a := change(t, node, exitFailed, "apply", editedManifest).results("controller-manager done")
	if !strings.Contains(a.Error, scheduler) {
		t.Errorf("it does not say what is still down: %v", a.result)
	}
	editWith(t, node, exitDone, "s/leader-elekt/leader-elect/").results("scheduler done")
}

func repairsMissingEtcd(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	revision := writeObject(t, node, "before")
	stopEtcd(node, "/root/etcd.yaml")
	// By now both leaders have exited, and the kubelet's calls to the API server hang.
	node.Eventually("! pgrep -x kube-scheduler")
	time.Sleep(20 * time.Second)
	start := time.Now()
	change(t, node, exitDone, "apply", "/root/etcd.yaml").results("etcd done")
	t.Logf("the repair took %s", time.Since(start).Round(time.Second))
	wantObjectKept(t, node, "before", revision)
}
