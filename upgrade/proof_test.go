package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
)

func TestALossIsUndoneWithinSeconds(t *testing.T) {
	for patch, message := range map[int]string{refusesKubelet: "the kubelet cannot do its work", lacksKey: "Secrets cannot be read"} {
		t.Run(message, func(t *testing.T) {
			simulate(t, func(n *simNode) {
				var started time.Time
				n.when("starting kube-apiserver", func() {
					started = time.Now()
					n.when("kube-apiserver failed", func() {
						if took := time.Since(started); took > 10*time.Second {
							n.failf("the loss was found after %s", took)
						}
					})
				})
				run := n.run(to(fmt.Sprint("1.34.", patch)))
				n.want(run, model.OutcomeUndone, model.RolledBack, model.Skipped, model.Skipped, model.Skipped)
				n.wantText(run.Error, message)
				n.wantText(run.Hint, "--skip-check edit-")
				n.wantAtRest(startTags)
			})
		})
	}
}

func TestALossThatIsMeantPassesTheProof(t *testing.T) {
	simulate(t, func(n *simNode) {
		req := to(fmt.Sprint("1.33.", refusesKubelet), manifest.APIServer)
		n.want(n.command(req, model.Options{Skip: []lint.Rule{editcheck.RuleRejectsTokens}}), model.OutcomeUndone, model.RolledBack)
		n.want(n.command(req, model.Options{Skip: []lint.Rule{editcheck.RuleRejectsClients}}), model.OutcomeDone, model.Done)
	})
}

func TestAStandInThatHasALossServesNobody(t *testing.T) {
	simulate(t, func(n *simNode) {
		run := n.run(withStandIn(to(fmt.Sprint("1.33.", refusesKubelet), manifest.APIServer)))
		n.want(run, model.OutcomeUndone, model.RolledBack)
		if slices.Contains(n.process.effects, "steer") {
			n.failf("connections were sent to it")
		}
	})
}

func TestTheBaselinesTokenIsKeptOnlyWhileTheRunIsUnfinished(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("starting kube-apiserver", n.killAtNextEffect)
		for _, want := range []string{"secret", ""} {
			if n.run(to("1.33.5", manifest.APIServer)); n.history()[0].Baseline.Token != want {
				n.failf("the stored token is not %q", want)
			}
		}
	})
}

func TestARepairThatLeavesSomethingDownSaysWhat(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			simulate(t, func(n *simNode) {
				if nodes > 1 {
					n.addPeers("3.5.32")
				}
				for _, component := range []manifest.Component{manifest.APIServer, manifest.Scheduler} {
					n.images[manifest.Image("k8s.io/"+component+":v1.33.91")] = true
					n.replaceInManifest(component, "v1.33.4", "v1.33.91")
				}
				n.pass(time.Minute)
				run := n.run(to("1.33.4", manifest.APIServer))
				n.want(run, model.OutcomeFailed, model.Done)
				n.wantText(run.Error, "kube-scheduler")
				n.want(n.run(to("1.33.4", manifest.Scheduler)), model.OutcomeDone, model.Done)
			})
		})
	}
}

func TestAnAlarmIsNamedAndNoStepIsBlamedForIt(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("settling", func() {
			n.do(func() {
				n.noSpace = true
				n.kubelet.serving(manifest.ControllerManager).exit(1)
			})
		})
		run := n.command(to("1.33.5"), settling)
		n.want(run, model.OutcomeFailed, model.Done, model.Done, model.Done, model.Skipped)
		n.wantText(run.Error, "NOSPACE")
		n.wantText(run.Hint, "--quota-backend-bytes")
	})
}

func TestARunThatCannotFindOutWhatWorksIsRefused(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.baselineErr = cluster.ErrNoAnswer
		n.want(n.run(to("1.33.5", manifest.Scheduler)), model.OutcomeRefused, model.Planned)
		n.wantAtRest(startTags)
		n.baselineErr = &cluster.LossError{Ability: cluster.AcceptsTokens, Err: errors.New("it says so")}
		n.want(n.run(to("1.33.5", manifest.Scheduler)), model.OutcomeDone, model.Done)
	})
}
