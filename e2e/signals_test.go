//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"kubestep/e2e/lab"
)

// upgradeClients returns a command that moves only the controller manager and the scheduler, which is quick.
func upgradeClients(flags ...string) []string {
	return append([]string{"upgrade", "--to=1.34.3", "--component=controller-manager,scheduler"}, flags...)
}

func ctrlC(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	args := slices.Concat(upgradeClients(), unattended)
	run := node.StartKubestep(args...)
	run.WaitForOutput("stopping kube-controller-manager")
	run.Signal(syscall.SIGINT)
	first := readAnswer(t, run.Wait(), exitInterrupted).results("controller-manager done", "scheduler planned")

	if status := node.Kubestep("status"); !strings.Contains(status.Stdout, "unfinished") {
		t.Errorf("status does not show the run: %v", status)
	}
	change(t, node, exitRefused, "restart", scheduler).finds("error", "run-unfinished")

	run = node.StartKubestep(args...)
	run.WaitForOutput("stopping kube-scheduler")
	run.Signal(syscall.SIGINT)
	run.WaitForOutput("interrupt again")
	run.Signal(syscall.SIGINT)
	readAnswer(t, run.Wait(), exitInterrupted).results("controller-manager done", "scheduler planned").says("run the same command again")

	if last := change(t, node, exitDone, upgradeClients()...).results("controller-manager done", "scheduler done"); last.Resumes != first.Run {
		t.Errorf("want run %s picked up: %v", first.Run, last.result)
	}
}

func editDuringRun(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	edit := "--after-step=echo '# mine' >>" + lab.Manifest(scheduler)
	change(t, node, exitFailed, upgradeClients(edit, "--renew-certs=false")...).results("controller-manager done", "scheduler skipped").says("someone else changed")
	if got := node.ReadFile(lab.Manifest(scheduler)); !strings.HasSuffix(got, "# mine\n") || !strings.Contains(got, "v1.34.0") {
		t.Errorf("the edit was not kept as it was:\n%s", got)
	}
}

func detach(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.MustSh("echo '# mine' >>" + lab.Manifest(scheduler))
	a := change(t, node, exitDone, upgradeClients("--detach")...)
	node.Eventually("! systemctl is-active " + a.Unit)
	wantClients(t, node, "1.34.3")
	node.MustSh("journalctl -u " + a.Unit + " | grep -q 'kube-scheduler: done'; grep -q '# mine' " + lab.Manifest(scheduler))
}
