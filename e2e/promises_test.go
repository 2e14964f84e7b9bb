//go:build e2e

package e2e_test

import (
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestPromises shows each promise of docs/architecture.md once. It is the lab test that CI runs. Every scenario but
// the last leaves the manifests as it found them, so one cluster serves them all.
func TestPromises(t *testing.T) {
	runShared(t, oneNode, linkSchedulerManifest,
		scenario{"nothing is written before the checks pass", refusals},
		scenario{"a refusal says where, why and what to do", refusalIsComplete},
		scenario{"what runs decides that there is nothing to do", fileAtTarget},
		scenario{"a pod must hold for the settle time", exitDuringSettle},
		scenario{"a failed step is undone", crashingImage},
		scenario{"the same command finishes a killed run", killedRunIsFinished},
		scenario{"a restore that has served is final", restoreIsFinal},
		scenario{"only the planned bytes change", upgradeAndRollBackEditedNode},
	)
}

func refusalIsComplete(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	manifest := node.ReadFile(lab.Manifest(scheduler))
	line := 1 + strings.Count(manifest[:strings.Index(manifest, "--leader-elect=")], "\n")
	node.WriteFile("/root/typo.yaml", strings.Replace(manifest, "--leader-elect=", "--leader-elekt=", 1))
	a := change(t, node, exitRefused, "apply", "/root/typo.yaml")
	f := a.finding("error", "flag-unknown")
	if f.File == "" || f.Line != line || !strings.Contains(f.Message, "--leader-elekt") || !strings.Contains(f.Hint, "--leader-elect") {
		t.Errorf("got %+v, want the file, line %d, the wrong flag, and the right one in the hint", f, line)
	}
}

// The scheduler exits after its own proof and after the controller manager's step, which must stay.
func exitDuringSettle(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	run := node.StartKubestep(upgradeClients("--yes", "--settle=2m", "-o", "json")...)
	run.WaitForOutput("settling")
	node.Kill(scheduler)
	readAnswer(t, run.Wait(), exitUndone).results("controller-manager done", "scheduler rolled-back")
	wantVersion(t, node, controllerManager, "1.34.3")
	wantVersion(t, node, scheduler, "1.34.0")
	change(t, node, exitDone, "rollback")
}

func killedRunIsFinished(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	interruptAPIServerStep(t, node, sigkill, "restart", apiServer)
}

func upgradeAndRollBackEditedNode(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	applyHandEdits(t, node)
	patchUpgrade(t, node)
	rollbackKeepsEdits(t, node)
}
