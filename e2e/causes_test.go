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
		scenario{"hints about the node", followsHintsAboutTheNode},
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

// The simulation follows the hints of the other rules, in upgrade/hints_test.go.
func followsHintsAboutTheNode(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	plan := func(code int, args ...string) answer {
		t.Helper()
		return change(t, node, code, append([]string{"plan", "--to=1.34.3", "--pull"}, args...)...)
	}
	run := change(t, node, exitDone, "restart", scheduler).Run
	node.WriteFile(runDirectory(run)+"/run.json", "{")
	plan(exitRefused).finds("error", "history-unreadable").says("move its directory out of")
	node.Must("mv", runDirectory(run), "/root")
	plan(exitDone)

	node.Must("cp", "-r", "/etc/kubernetes/manifests", "/root/copies")
	plan(exitRefused, "--manifests-dir=/root/copies").finds("error", "manifests-dir-unused").says("pass --offline")
	change(t, node, exitDone, "plan", "--to=1.34.3", "--manifests-dir=/root/copies", "--offline")

	node.RemoveImage("registry.k8s.io/kube-scheduler:v1.34.0")
	plan(exitRefused).finds("error", "image-old-pull").says("load the image")
	node.RestoreImage("kube-scheduler:v1.34.0")

	plan(exitRefused, "--expect-plan=0000").finds("error", "plan-drifted").says("review the plan again")
	plan(exitDone, "--expect-plan", plan(exitDone).Fingerprint)

	const kubeletConfig = "/var/lib/kubelet/config.yaml"
	good := node.ReadFile(kubeletConfig)
	change(t, node, exitRefused, "finish", "--patches=/root/patchs").finds("error", "kubelet-config-unknown").says("patchs")
	wantFile(t, node, kubeletConfig, good)
}
