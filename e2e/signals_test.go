//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"kubestep/e2e/lab"
)

// clientsTo moves the controller manager and the scheduler, which is quick.
func clientsTo(version string) []string {
	return []string{"upgrade", "--to=" + version, "--component=controller-manager,scheduler", "--image-repository=registry.k8s.io"}
}

func ctrlC(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	args := slices.Concat(clientsTo("1.34.3"), unattended)
	run := node.StartKubestep(args...)
	run.WaitForOutput("stopping kube-controller-manager")
	run.Signal(syscall.SIGINT)
	first := readAnswer(t, run.Wait(), 130).results("controller-manager done", "scheduler planned")

	if status := node.Kubestep("status"); !strings.Contains(status.Stdout, "unfinished") {
		t.Errorf("status does not show the run: %v", status)
	}
	change(t, node, 3, "restart", scheduler).finds("error", "run-unfinished")

	run = node.StartKubestep(args...)
	run.WaitForOutput("stopping kube-scheduler")
	run.Signal(syscall.SIGINT)
	run.WaitForOutput("interrupt again")
	run.Signal(syscall.SIGINT)
	readAnswer(t, run.Wait(), 130).results("controller-manager done", "scheduler planned").says("run the same command again")

	if last := change(t, node, 0, clientsTo("1.34.3")...).results("controller-manager done", "scheduler done"); last.Resumes != first.Run {
		t.Errorf("want run %s picked up: %v", first.Run, last.result)
	}
}

func editDuringRun(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	edit := "--after-step=echo '# mine' >>" + lab.Manifest(scheduler)
	change(t, node, 5, append(clientsTo("1.34.0"), edit)...).results("controller-manager done", "scheduler skipped").says("someone else changed")
	if got := node.ReadFile(lab.Manifest(scheduler)); !strings.HasSuffix(got, "# mine\n") || !strings.Contains(got, "v1.34.3") {
		t.Errorf("the edit was not kept as it was:\n%s", got)
	}
}

func detach(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	a := change(t, node, 0, append(clientsTo("1.34.0"), "--detach")...)
	node.Eventually("! systemctl is-active " + a.Unit)
	node.RequireKubernetes("1.34.0")
	node.MustSh("journalctl -u " + a.Unit + " | grep -q 'kube-scheduler: done'; grep -q '# mine' " + lab.Manifest(scheduler))
}
