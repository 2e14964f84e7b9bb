package upgrade

import (
	"strings"
	"testing"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func (n *simNode) wantDone(run result) result {
	n.t.Helper()
	if run.Outcome != model.OutcomeDone {
		n.failf("it ends as %q: %s %+v", run.Outcome, run.Error, run.plan.Findings)
	}
	return run
}

func (n *simNode) wantCommitted() {
	n.t.Helper()
	n.pass(time.Second)
	for _, component := range manifest.Components() {
		if strings.Contains(n.text(component), "emulat") {
			n.failf("%s still emulates", component)
		}
	}
	if data := ask(n, n.openedData); n.config.KubernetesVersion != "v1.34.3" || data.version.Minor != 6 {
		n.failf("kubeadm-config has %s, and etcd's data is at %s", n.config.KubernetesVersion, data.version)
	}
}

func TestAReversibleMinorIsRolledBackWithoutConsent(t *testing.T) {
	simulate(t, func(n *simNode) {
		before := n.text(manifest.APIServer)
		n.wantDone(n.run(reversibleMinor()))
		n.wantText(n.text(manifest.Scheduler), "--emulated-version=1.33")
		n.wantText(n.config.KubernetesVersion, "v1.33.4")
		n.pass(time.Minute)
		n.wantText(ask(n, n.openedData).version.Series(), "3.5")

		if n.wantDone(n.run(reversibleMinor())).plan.Changes() {
			n.failf("a second run has something to do")
		}
		n.wantRefused(n.run(model.Request{Kind: model.KindFinish}), model.RuleUncommitted)
		n.wantRefused(n.run(to("1.35.0")), model.RuleUncommitted)
		n.wantRefused(n.run(apply(strings.Replace(before, "v1.33.4", "v1.34.3", 1))), model.RuleCommitFinal)
		n.wantDone(n.run(rollback))
		n.wantAtRest(startTags)
		n.wantText(n.text(manifest.APIServer), before)
	})
}

func TestAfterACommitTheWayBackIsItsSnapshot(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.wantDone(n.run(reversibleMinor()))
		snapshot := n.wantDone(n.run(commit)).Steps[0].Snapshot
		n.wantCommitted()
		if n.wantDone(n.run(commit)).plan.Changes() {
			n.failf("a second commit has something to do")
		}
		for _, run := range []string{"1", "2"} {
			refusal := refusalOf(n.run(model.Request{Kind: model.KindRollback, Run: run}).plan, model.RuleDowngrade)
			n.wantText(refusal.Hint, "kubestep etcd restore "+snapshot+" --with-manifests")
		}
		n.wantDone(n.run(restoreWithManifests(snapshot)))
		n.wantText(n.text(manifest.ControllerManager), "--emulated-version=1.33")
		n.wantDone(n.run(model.Request{Kind: model.KindRollback, Run: "1"}))
		n.wantAtRest(startTags)
	})
}

func TestGoingBackByVersionDropsTheEmulatedVersion(t *testing.T) {
	simulate(t, func(n *simNode) {
		before := n.text(manifest.APIServer)
		n.wantDone(n.run(reversibleMinor()))
		n.wantDone(n.run(with(to("1.33.4"), func(r *model.Request) { r.Etcd = version("3.5.32") })))
		n.wantText(n.text(manifest.APIServer), before)
	})
}

func TestWhatCannotBeMadeReversible(t *testing.T) {
	for flag, reason := range map[string]string{
		"--runtime-config=api/alpha=true":            "alpha APIs",
		"--feature-gates=APIServingWithRoutine=true": "is alpha",
	} {
		simulate(t, func(n *simNode) {
			n.replaceInManifest(manifest.APIServer, "--etcd-servers", flag+", --etcd-servers")
			n.pass(time.Minute)
			n.wantText(refusalOf(n.run(reversibleMinor()).plan, model.RuleNotReversible).Message, reason)
		})
	}
	simulate(t, func(n *simNode) {
		n.wantDone(n.run(to("1.34.3", manifest.APIServer)))
		n.wantRefused(n.run(reversibleMinor()), model.RuleNotReversible)
	})
}

func TestACommitWaitsForEveryNode(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addPeers("3.5.32")
		n.wantRefused(n.run(reversibleMinor()), "skew-controller") // it can reach the other nodes' older binaries
		n.wantDone(n.run(with(reversibleMinor(), func(r *model.Request) { r.Components = []manifest.Component{manifest.APIServer} })))
		n.wantRefused(n.run(commit), model.RuleCommitEarly)
	})
}

func TestEtcdGoesBackOnlyWhileEveryMemberIsHealthy(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addPeers("3.6.12")
		n.wantDone(n.run(etcdTo("3.6.12")))
		n.do(func() { n.peers[0].down = true })
		n.wantRefused(n.run(rollback), "etcd-downgrade")
		n.repairPeers()
		n.want(n.run(rollback), model.OutcomeDone, model.Done, model.Done, model.Done)

		// Rolling that back too cancels the downgrade, which the other members have yet to follow.
		n.wantDone(n.run(model.Request{Kind: model.KindRollback, Run: "2"}))
		n.pass(time.Second)
		n.wantText(ask(n, n.openedData).version.Series(), "3.6")
	})
}

func TestARestoreIsNotContinuedWithAnotherFile(t *testing.T) {
	simulate(t, func(n *simNode) {
		snapshot := n.run(etcdTo("3.5.33")).Steps[0].Snapshot
		prepare := with(restore(snapshot), func(r *model.Request) { r.Restore.Stage = model.StagePrepare })
		n.run(prepare)
		n.do(func() { n.dataAt(snapshot).revision++ })
		n.wantRefused(n.run(prepare), model.RuleRestoreStage)
	})
}

func TestTheStagesOfARestore(t *testing.T) {
	stage := func(snapshot string, stage model.Stage) model.Request {
		return with(restore(snapshot), func(r *model.Request) { r.Restore.Stage = stage })
	}
	for done := 1; done <= len(model.Stages()); done++ {
		simulate(t, func(n *simNode) {
			snapshot := n.run(etcdTo("3.5.33")).Steps[0].Snapshot
			n.wantRefused(n.run(stage(snapshot, model.StageStop)), model.RuleRestoreStage)
			for i, name := range model.Stages()[:done] {
				for range 2 {
					if run := n.run(stage(snapshot, name)); run.plan.Refused() || run.Error != "" {
						n.failf("the stage %s fails: %s %+v", name, run.Error, run.plan.Findings)
					}
				}
				if i+2 < len(model.Stages()) {
					n.wantRefused(n.run(stage(snapshot, model.Stages()[i+2])), model.RuleRestoreStage)
				}
			}
			if done < len(model.Stages()) {
				n.wantRefused(n.run(restart(manifest.Scheduler)), model.RuleNodeUnusable)
				n.wantText(string(n.run(rollback).Outcome), "undone")
			}
			n.wantAtRest("3.5.33-0 v1.33.4 v1.33.4 v1.33.4")
			if again := n.command(stage(snapshot, model.StagePrepare), model.Options{DryRun: true}); done == len(model.Stages()) {
				n.wantRefused(again, model.RuleRestoreRepeated)
			}
			if restored := ask(n, n.openedData).revision > 1e9; restored != (done == len(model.Stages())) {
				n.failf("after %d stages, the data is restored: %t", done, restored)
			}
		})
	}
}

func TestAReversibleUpgradeIsRefusedWithoutASnapshot(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.loseManifest(manifest.Etcd)
		n.wantRefused(n.run(with(to("1.34.3"), func(r *model.Request) { r.Reversible = true })), model.RuleNoSnapshot)
	})
}
