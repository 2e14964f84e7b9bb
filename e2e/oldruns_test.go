//go:build e2e

package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

var saveRecords = flag.String("save-records", "", "copy each run that TestOldRuns makes into this directory")

// An oldRun is a command that the kubestep of commit 68b4500 was killed in.
type oldRun struct {
	name string
	args []string
	// phase is what the record says at the kill, and effect is a shell condition that holds by then.
	phase, effect string
	// resumedCode is the exit code of the same command when it is run again.
	resumedCode int
	// resumed checks the node after that.
	resumed func(*testing.T, *lab.Node)
}

const (
	oldSnapshot = "/root/old.db"
	// The image of this release crashes, for the scheduler and for etcd.
	crashingScheduler, crashingEtcd = "1.34.9", "3.6.99"
)

func oldRuns() []oldRun {
	failScheduler := []string{"upgrade", "--to=" + crashingScheduler, "--component=scheduler"}
	upgradeEtcd, failEtcd := []string{"upgrade", "--etcd=3.6.12"}, []string{"upgrade", "--etcd=" + crashingEtcd}
	restoreEtcd := []string{"etcd", "restore", oldSnapshot}

	running := func(component, version string) func(*testing.T, *lab.Node) {
		return func(t *testing.T, node *lab.Node) { wantVersion(t, node, component, version) }
	}
	clientsUpgraded := func(t *testing.T, node *lab.Node) { wantClients(t, node, "1.34.3") }
	restored := func(_ *testing.T, node *lab.Node) {
		node.MustSh(`test -z "$(kubectl get configmap after-the-snapshot --ignore-not-found -o name)"`)
	}
	const parked = "test -e /etc/kubernetes/manifests/.kubestep-parked-etcd.yaml"
	return []oldRun{
		{"pod-not-begun", upgradeClients("--before-step=test -e /root/hook || { touch /root/hook; sleep 5; }"),
			"", "test -e /root/hook", exitDone, clientsUpgraded},
		{"pod-retiring", upgradeClients(), "retiring", manifestHas(controllerManager, "kubestep/interim"), exitDone, clientsUpgraded},
		{"pod-starting", upgradeClients(), "starting", manifestHas(controllerManager, "v1.34.3"), exitDone, clientsUpgraded},
		{"pod-ended", upgradeClients(), "ended", "true", exitDone, clientsUpgraded},
		{"pod-undoing", failScheduler, "undoing", manifestHas(scheduler, "kubestep/interim"), exitUndone, running(scheduler, "1.34.0")},
		{"pod-reverting", failScheduler, "reverting", "! " + manifestHas(scheduler, "kubestep/interim"), exitUndone, running(scheduler, "1.34.0")},
		{"etcd-retiring", upgradeEtcd, "retiring", manifestHas(apiServer, "kubestep/interim"), exitDone, running("etcd", "3.6.12")},
		{"etcd-starting", upgradeEtcd, "starting", manifestHas("etcd", "etcd:3.6.12"), exitDone, running("etcd", "3.6.12")},
		{"etcd-undoing", failEtcd, "undoing", manifestHas("etcd", "kubestep/interim"), exitUndone, running("etcd", "3.6.5")},
		{"etcd-reverting", failEtcd, "reverting", "! " + manifestHas("etcd", "kubestep/interim"), exitUndone, running("etcd", "3.6.5")},
		{"restore-preparing", restoreEtcd, "preparing", "true", exitDone, restored},
		{"restore-retiring", restoreEtcd, "retiring", parked, exitDone, restored},
		{"restore-starting", restoreEtcd, "starting", "test -e " + lab.Manifest("etcd"), exitDone, restored},
	}
}

func manifestHas(component, text string) string {
	return "grep -qs " + text + " " + lab.Manifest(component)
}

// TestOldRuns checks that runs stored by the kubestep of commit 68b4500 can be listed, resumed and rolled back.
func TestOldRuns(t *testing.T) {
	scenarios := []scenario{{"finished", oldFinishedRun}, {"rolled-back", oldRolledBackRun}}
	for _, run := range oldRuns() {
		scenarios = append(scenarios, scenario{run.name + ",rollback", run.rollBack}, scenario{run.name + ",resume", run.resume})
	}
	runShared(t, oneNode, func(cluster *lab.Cluster) {
		cluster.InstallOldKubestep()
		cluster.Image("registry.k8s.io/kube-scheduler:v"+crashingScheduler, lab.Crash)
		cluster.Image("registry.k8s.io/etcd:"+crashingEtcd+"-0", lab.Crash)
	}, scenarios...)
}

func oldFinishedRun(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	command := oldCommand("upgrade", "--to=1.34.3")
	readAnswer(t, node.Run(command...), exitDone)
	saveRecord(t, node, "finished", command)
	wantOnlyRun(t, node, "done")
	change(t, node, exitDone, "rollback").
		results("scheduler done", "controller-manager done", "apiserver done", "kubeadm-config done")
	node.RequireKubernetes("1.34.0")
	wantManifests(t, node, before)
}

func oldRolledBackRun(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	command := oldCommand("upgrade", "--to="+crashingScheduler, "--component=scheduler")
	readAnswer(t, node.Run(command...), exitUndone)
	saveRecord(t, node, "rolled-back", command)
	wantOnlyRun(t, node, "undone")
	if shown := node.Must("kubestep", "history", "1"); !strings.Contains(shown, lab.CrashMessage) {
		t.Errorf("the history lacks the scheduler's log:\n%s", shown)
	}
	if a := change(t, node, exitDone, "rollback"); a.Changed {
		t.Errorf("the rollback of a run that was undone changed something: %v", a.result)
	}
}

func (r oldRun) resume(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	r.interrupt(t, node)
	if a := change(t, node, r.resumedCode, r.args...); a.Resumes != "1" {
		t.Errorf("want run 1 resumed: %v", a.result)
	}
	r.resumed(t, node)
	wantOnlyFourManifests(node)
	node.Must("kubectl", "get", "--raw=/readyz")
}

func (r oldRun) rollBack(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	r.interrupt(t, node)
	change(t, node, exitDone, "rollback")
	wantManifests(t, node, before)
	node.RequireKubernetes("1.34.0")
	wantVersion(t, node, "etcd", "3.6.5")
	node.Must("kubectl", "get", "configmap", "after-the-snapshot")
}

// interrupt has the old binary make the run, and checks that the new one lists it.
func (r oldRun) interrupt(t *testing.T, node *lab.Node) {
	t.Helper()
	node.MustSh(fmt.Sprintf(`rm -f /root/hook %[1]s; kubectl delete configmap after-the-snapshot --ignore-not-found
		%[2]s etcd snapshot %[1]s; kubectl create configmap after-the-snapshot`, oldSnapshot, lab.OldKubestep))
	command := oldCommand(r.args...)
	killInPhase(t, node, command, r.phase, r.effect)
	saveRecord(t, node, r.name, command)
	wantOnlyRun(t, node, "unfinished")
}

func oldCommand(args ...string) []string {
	return slices.Concat([]string{lab.OldKubestep}, args, unattended)
}

// killInPhase runs a command as run 1, and sends it SIGKILL once its record has a step in a phase and the shell
// condition holds. The empty phase matches any record. Some phases last for milliseconds, so the node itself watches.
func killInPhase(t *testing.T, node *lab.Node, command []string, phase, condition string) {
	t.Helper()
	record := runDirectory("1") + "/run.json"
	inPhase := "test -e " + record
	if phase != "" {
		inPhase = fmt.Sprintf(`test -e %[1]s && [[ $(<%[1]s) == *'"phase": "%[2]s"'* ]]`, record, phase)
	}
	script := fmt.Sprintf(`"$@" & pid=$!
		while kill -0 $pid 2>/dev/null; do
			if %s && %s; then kill -KILL $pid; break; fi
			sleep 0.002
		done
		wait $pid`, inPhase, condition)
	if result := node.Run(append([]string{"bash", "-c", script, "watch"}, command...)...); result.Code != exitKilled {
		t.Fatalf("the run ended before it was killed in phase %q: %v", phase, result)
	}
	node.MustSh(inPhase)
}

func wantOnlyRun(t *testing.T, node *lab.Node, outcome string) {
	t.Helper()
	if runs := historyOf(t, node); len(runs) != 1 || runs[0].ID != "1" || runs[0].Outcome != outcome {
		t.Fatalf("the history is %+v, want only run 1, with the outcome %q", runs, outcome)
	}
}

// saveRecord makes a fixture for tests that have no node: the state directory with its snapshots emptied, the
// manifests, the command line, and a list of what is in etcd's data directory.
func saveRecord(t *testing.T, node *lab.Node, name string, command []string) {
	t.Helper()
	if *saveRecords == "" {
		return
	}
	node.Must(append([]string{"bash", "-ec", `rm -rf /share/record; mkdir /share/record; cd /share/record
		cp -a /var/lib/kubestep state; cp -a /etc/kubernetes/manifests manifests
		find state -name '*.db' -exec truncate --size=0 {} +
		find /var/lib/etcd -type d >etcd-directories
		echo kubestep "${@@Q}" >command`}, command...)...)
	target := filepath.Join(*saveRecords, name)
	if err := os.RemoveAll(target); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(target, os.DirFS(filepath.Join(lab.Share(), "record"))); err != nil {
		t.Fatal(err)
	}
}
