package upgrade

import (
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

func TestNoPodWaitsForTheKubeletsRequeue(t *testing.T) {
	simulate(t, func(n *simNode) {
		for _, tc := range []struct {
			req     model.Request
			outcome model.Outcome
		}{
			{to("1.33.5"), model.OutcomeDone}, {rollback, model.OutcomeDone}, {to("1.33.91"), model.OutcomeUndone}, {etcdTo("3.6.12"), model.OutcomeDone},
		} {
			start := n.kubelet.requeues
			if run := n.run(tc.req); run.Outcome != tc.outcome || run.Steps[0].Ended.IsZero() {
				n.failf("got %q, want a run that ends as %s", run.Outcome, tc.outcome)
			}
			if n.kubelet.requeues > start {
				n.failf("a pod that is no interim one was requeued during %s", tc.req.Kind)
			}
		}
	})
}

func TestProvedStepsStayWhenALaterOneFails(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.want(n.run(withImage("1.34.3", manifest.ControllerManager, "v1.34.91")), model.OutcomeUndone, model.Done, model.RolledBack, model.Skipped)
		n.wantAtRest("3.5.32-0 v1.34.3 v1.33.4 v1.33.4")
		if len(n.snapshots) != 1 || n.config.KubernetesVersion != "v1.33.4" {
			n.failf("want one snapshot and kubeadm's records as they were; got %d and %s", len(n.snapshots), n.config.KubernetesVersion)
		}
	})
}

func TestAnEarlierStepStaysUnderWatch(t *testing.T) {
	t.Run("within a minor it is undone by itself", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			run := n.command(withImage("1.33.5", manifest.ControllerManager, "v1.33.92"), settling)
			if run.Outcome != model.OutcomeUndone || run.Steps[0].Result != model.Done || run.Steps[1].Result != model.RolledBack {
				n.failf("got %+v", run)
			}
			n.wantText(run.Error, "it came back, but then")
		})
	})
	t.Run("across a minor it stays, and must settle again", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			n.when("settling", func() { n.do(func() { n.inject(apiServerExits, "") }) })
			n.want(n.command(to("1.34.3"), settling), model.OutcomeDone, model.Done, model.Done, model.Done, model.Done)
			if p := n.kubelet.serving(manifest.APIServer); p == nil || time.Since(p.running().Started) < settling.Settle {
				n.failf("the restarted API server has not served for the whole settle time")
			}
			n.wantAtRest("3.5.32-0 v1.34.3 v1.34.3 v1.34.3")
		})
	})
	t.Run("across a minor it stays even if it keeps failing", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			run := n.command(to("1.34.92", manifest.APIServer), settling)
			n.want(run, model.OutcomeFailed, model.Failed)
			n.wantText(run.Hint, "rollback --allow-minor-downgrade")
			n.wantText(n.tags(), "v1.34.92")
		})
	})
}

func TestTheWaitForSeveralPodsIsSaidOnce(t *testing.T) {
	simulate(t, func(n *simNode) {
		var said []string
		n.when("settling", func() {
			ask(n, func() bool {
				for _, name := range []manifest.Component{manifest.ControllerManager, manifest.Scheduler} {
					n.kubelet.serving(name).running().Started = n.kubelet.now.Add(5 * time.Second) // it fails its probes until then
				}
				return true
			})
			n.onEvent = func(e model.Event) {
				if strings.Contains(e.Text, "healthy again") {
					said = append(said, e.Text)
				}
			}
		})
		n.command(to("1.33.5", manifest.APIServer), settling)
		if want := []string{"waiting for kube-controller-manager and kube-scheduler to be healthy again"}; !slices.Equal(said, want) {
			n.failf("got %q, want %q", said, want)
		}
	})
}

func TestAnUndoWaitsForThePodsThatTheStepDisrupted(t *testing.T) {
	simulate(t, func(n *simNode) {
		exited := false
		n.when("kube-apiserver failed", func() {
			exited = true
			n.do(func() {
				scheduler := n.kubelet.serving(manifest.Scheduler)
				scheduler.exit(1)
				scheduler.restartAt = n.kubelet.now.Add(40 * time.Second) // the kubelet backs off
			})
		})
		// Without a stand-in, the step would have stopped the scheduler itself.
		n.want(n.run(withStandIn(to("1.33.91", manifest.APIServer))), model.OutcomeUndone, model.RolledBack)
		if serves := ask(n, func() bool { return n.kubelet.serves(manifest.Scheduler) }); !exited || !serves {
			n.failf("want the scheduler to have exited (%t), and to serve again when the run ends (%t)", exited, serves)
		}
	})
}

func TestATimeoutSaysWhatItSawLast(t *testing.T) {
	simulate(t, func(n *simNode) {
		run := n.command(to("1.33.93", manifest.Scheduler), model.Options{Timeout: 10 * time.Second})
		n.want(run, model.OutcomeUndone, model.RolledBack)
		n.wantText(run.Error, "timed out after 10s waiting for it to pass its probes; last seen: connection refused")
		n.wantAtRest(startTags)
	})
}

func TestSomeoneElsesEditIsKept(t *testing.T) {
	for _, tc := range []struct {
		cue     string
		edited  manifest.Component
		results []model.Result
	}{
		{"is shutting down", manifest.APIServer, []model.Result{model.Failed, model.Skipped, model.Skipped, model.Skipped}},
		{"starting kube-apiserver", manifest.APIServer, []model.Result{model.Failed, model.Skipped, model.Skipped, model.Skipped}},
		{"starting kube-apiserver", manifest.Scheduler, []model.Result{model.Done, model.Skipped, model.Skipped, model.Skipped}},
		{"starting kube-controller-manager", manifest.APIServer, []model.Result{model.Done, model.Done, model.Skipped, model.Skipped}},
	} {
		t.Run(tc.cue+", "+string(tc.edited), func(t *testing.T) {
			simulate(t, func(n *simNode) {
				n.when(tc.cue, func() { n.replaceInManifest(tc.edited, "spec:", "# mine\nspec:") })
				run := n.run(to("1.33.5"))
				n.want(run, model.OutcomeFailed, tc.results...)
				n.wantText(run.Error, "someone else changed "+string(tc.edited))
				n.wantText(n.text(tc.edited), "# mine")

				n.pass(time.Minute)
				n.run(to("1.33.5"))
				n.wantAtRest("3.5.32-0 v1.33.5 v1.33.5 v1.33.5")
				n.wantText(n.text(tc.edited), "# mine")
			})
		})
	}
}

func TestStopFinishesTheCurrentStep(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.stop = make(chan struct{})
		n.when("is shutting down", func() { close(n.stop) })
		run := n.run(to("1.33.5"))
		n.stop = nil
		n.want(run, model.OutcomeUnfinished, model.Done, model.Planned, model.Planned, model.Planned)
		if plan := n.command(to("1.33.6"), model.Options{}).plan; refusalOf(plan, model.RuleRunUnfinished).Rule == "" || n.mark != run.ID {
			n.failf("the unfinished run stands in nobody's way")
		}
		n.want(n.run(to("1.33.5")), model.OutcomeDone, model.Done, model.Done, model.Done, model.Done)
	})
}

func TestADownAPIServerIsRepaired(t *testing.T) {
	for name, tag := range map[string]string{"crashing": "v1.33.91", "after a reboot": "v1.33.91", "a typo that never ran": "v1.43.91"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(n *simNode) {
				n.images["k8s.io/kube-apiserver:v1.33.91"] = true
				n.replaceInManifest(manifest.APIServer, "v1.33.4", tag)
				n.pass(time.Minute)
				if name == "after a reboot" {
					n.cutPower(true)
				}
				if plan := n.command(to("1.33.5", manifest.Scheduler), model.Options{}).plan; refusalOf(plan, "cluster-unreachable").Rule == "" {
					n.failf("what is no repair went ahead without the cluster")
				}
				n.brokenByHand = true
				n.want(n.run(to("1.33.5")), model.OutcomeDone, model.Done, model.Done, model.Done)
				n.wantAtRest("3.5.32-0 v1.33.5 v1.33.5 v1.33.5")
			})
		})
	}
}

func TestAKubeletThatOnlySeemsToHaveSynced(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("is shutting down", func() {
			ask(n, func() bool {
				n.kubelet.synced, n.kubelet.claimsSync = false, true
				return true
			})
		})
		n.want(n.run(to("1.33.5", manifest.APIServer)), model.OutcomeDone, model.Done)
		n.wantAtRest("3.5.32-0 v1.33.5 v1.33.4 v1.33.4")
	})
}

func TestADryRunHasNoEffect(t *testing.T) {
	simulate(t, func(n *simNode) {
		plan := n.command(model.Request{Kind: model.KindUpgrade, To: version("1.34.3"), Etcd: version("3.6.12")}, model.Options{DryRun: true}).plan
		if !plan.Changes() || len(n.process.effects) > 0 {
			n.failf("effects: %v", n.process.effects)
		}
		run := n.command(model.Request{Kind: model.KindUpgrade, To: version("1.34.3"), Etcd: version("3.6.12")}, model.Options{ExpectPlan: plan.Fingerprint})
		n.want(run, model.OutcomeDone, model.Done, model.Done, model.Done, model.Done, model.Done)
		again := n.command(model.Request{Kind: model.KindUpgrade, To: version("1.34.3"), Etcd: version("3.6.12")}, model.Options{ExpectPlan: plan.Fingerprint}).plan
		if again.Refused() || again.Changes() {
			n.failf("the same command again is not a quiet success")
		}
		for _, step := range plan.Steps[:4] {
			if n.text(step.Component) != string(step.After.Data) {
				n.failf("%s is not as the plan showed", step.File)
			}
		}
	})
}

func TestRollbackOfSeveralMinors(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.want(n.run(model.Request{Kind: model.KindUpgrade, Via: []manifest.Version{version("1.34.3")}, To: version("1.35.1")}), model.OutcomeDone, slices.Repeat([]model.Result{model.Done}, 9)...)
		if plan := n.command(rollback, model.Options{}).plan; refusalOf(plan, model.RuleDowngrade).Rule == "" {
			n.failf("it went back a minor without consent")
		}
		for _, changes := range []bool{true, false} {
			if run := n.command(rollback, model.Options{Skip: []lint.Rule{model.RuleDowngrade}}); run.Changed() != changes || run.Outcome != model.OutcomeDone {
				n.failf("got %+v", run)
			}
			n.wantAtRest(startTags)
		}
		n.wantText(n.config.KubernetesVersion, "v1.33.4")
	})
}

func TestAnotherPodComesAndGoes(t *testing.T) {
	const name = "second-scheduler"
	add := func(n *simNode, tag string) result {
		n.removedByHand = true // a new file has a mode of its own
		text := strings.Replace(string(simManifestText(n.root, manifest.Scheduler, tag)), "{name: kube-scheduler,", "{name: "+name+",", 1)
		return n.run(apply(text))
	}
	wantGone := func(n *simNode) {
		if n.text(name) != "" || slices.ContainsFunc(n.kubelet.pods, func(p *simPod) bool { return p.file.Pod.Name == name && p.running() != nil }) {
			n.failf("%s is still there", name)
		}
		n.wantAtRest(startTags)
	}
	t.Run("rolled back", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			n.want(add(n, "v1.33.4"), model.OutcomeDone, model.Done)
			n.want(n.run(rollback), model.OutcomeDone, model.Done)
			wantGone(n)
		})
	})
	t.Run("undone", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			n.want(add(n, "v1.33.91"), model.OutcomeUndone, model.RolledBack)
			wantGone(n)
		})
	})
}

func TestASchedulerThatNeverLeadsIsUndoneByItself(t *testing.T) {
	simulate(t, func(n *simNode) {
		run := n.run(withImage("1.34.3", manifest.Scheduler, "v1.34.94"))
		n.want(run, model.OutcomeUndone, model.Done, model.Done, model.RolledBack)
		n.wantText(run.Error, "kube-scheduler has no leader")
		n.wantAtRest("3.5.32-0 v1.34.3 v1.34.3 v1.33.4")
	})
}

func TestTheClusterIsCheckedAfterARepairEvenIfItsLockWasTaken(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addPeers("3.5.32")
		n.images["k8s.io/kube-apiserver:v1.33.91"] = true
		n.replaceInManifest(manifest.APIServer, "v1.33.4", "v1.33.91")
		n.pass(time.Minute)
		n.when("must stay so", func() { n.do(func() { n.inject(peerFails, "") }) })
		run := n.command(to("1.33.5"), model.Options{}, fault{kind: inventoryFails, at: 1})
		n.want(run, model.OutcomeUnfinished, model.Done, model.Planned, model.Planned)
		n.wantText(run.Error, "[apiserver-unhealthy]")
	})
}

func TestNoStepBeginsOnceTheLockIsLost(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("must stay so", func() { n.do(func() { n.inject(lockLost, "") }) })
		n.want(n.run(to("1.33.5")), model.OutcomeUnfinished, model.Done, model.Planned, model.Planned, model.Planned)
	})
}

func TestTheUndoOfAFinishedStepRunsItsHooks(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.onEvent = func(e model.Event) {
			if e.Text == "stopping kube-apiserver" && !ask(n, func() bool { return n.outOfBalancer }) {
				n.failf("the API server is stopped while the load balancer uses it")
			}
		}
		opts := model.Options{Settle: settling.Settle, BeforeStep: leaveBalancer, AfterStep: joinBalancer}
		n.want(n.command(to("1.33.92", manifest.APIServer), opts), model.OutcomeUndone, model.RolledBack)
		n.wantAtRest(startTags)
	})
}

func TestAnEditOfTheEmulatedVersionIsAChangeOfMinor(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.want(n.run(to("1.34.3", manifest.APIServer)), model.OutcomeDone, model.Done)
		plain := n.text(manifest.APIServer)
		emulate := func(release string) model.Request {
			return apply(strings.Replace(plain, "--etcd-servers", "--emulated-version="+release+", --etcd-servers", 1))
		}
		consent := model.Options{Skip: []lint.Rule{model.RuleDowngrade, model.RuleCommitFinal}}
		n.wantRefused(n.command(emulate("1.32"), consent), "skew-controller")
		n.wantRefused(n.run(emulate("1.33")), model.RuleDowngrade)
		for _, req := range []model.Request{emulate("1.33"), apply(plain)} {
			if run := n.command(req, consent); run.Outcome != model.OutcomeDone || run.Steps[0].Snapshot == "" {
				n.failf("want it done, with a snapshot; got %+v", run.Describe())
			}
		}
	})
}

func TestARunThatDiesAfterItsUndoBeginsNoFurtherStep(t *testing.T) {
	simulate(t, func(n *simNode) {
		req := withImage("1.33.5", manifest.ControllerManager, "v1.33.91")
		n.onEvent = func(e model.Event) {
			if e.Kind == model.StepEnded && e.Step.Result == model.RolledBack {
				n.killAtNextEffect()
			}
		}
		n.run(req)
		if model.Unfinished(n.history()) == nil {
			n.failf("the run did not die")
		}
		n.want(n.run(req), model.OutcomeUndone, model.Done, model.RolledBack, model.Skipped)
	})
}

func TestARepairGoesAheadOfARunThatWaitsForIt(t *testing.T) {
	simulate(t, func(n *simNode) {
		req := restore(n.snapshotToRestore())
		text := n.loseManifest(manifest.APIServer)
		n.want(n.run(req), model.OutcomeUnfinished, model.Done, model.Planned, model.Planned)
		n.wantRefused(n.run(restart(manifest.Scheduler)), model.RuleRunUnfinished)
		n.want(n.run(apply(text)), model.OutcomeDone, model.Done)
		n.wantAtRest(startTags)
	})
}

func TestAResumedAPIServerStepChecksTheOtherNodes(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addPeers("3.5.32")
		req := to("1.33.5", manifest.APIServer)
		n.when("stopping kube-apiserver", n.killAtNextEffect)
		n.run(req)
		n.pass(2 * time.Minute)
		n.do(func() { n.inject(peerFails, "") })
		n.wantText(n.run(req).Error, "[apiserver-unhealthy]")
		n.repairPeers()
		n.want(n.run(req), model.OutcomeDone, model.Done)
	})
}

func TestAMinorAtWhichAStandInHasServedIsNotUndone(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("starting kube-apiserver", func() {
			n.do(func() {
				for i := range 40 {
					after := time.Since(n.process.started) + time.Duration(i+1)*300*time.Millisecond
					n.process.faults = append(n.process.faults, fault{kind: apiServerExits, after: after})
				}
			})
		})
		run := n.run(withStandIn(to("1.34.3", manifest.APIServer)))
		n.want(run, model.OutcomeFailed, model.Failed)
		n.wantText(run.Hint, "rollback --allow-minor-downgrade")
	})
}

// etcd waits for its clients as it stops, which lengthens the outage.
func TestAStandInIsRemovedBeforeTheOnlyEtcdMemberStops(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.run(with(to("1.33.5", manifest.APIServer), func(r *model.Request) { r.Etcd = version("3.5.21") }))
		n.want(n.run(with(rollback, func(r *model.Request) { r.StandInByDefault = true })), model.OutcomeDone, model.Done, model.Done, model.Done)
	})
}

func TestTheAfterHookOfAnInterruptedRunIsNotLost(t *testing.T) {
	hooks := model.Options{BeforeStep: leaveBalancer, AfterStep: joinBalancer}
	interrupt := func(n *simNode) {
		n.when("taking an etcd snapshot", n.killAtNextEffect)
		n.command(etcdTo("3.6.12"), hooks)
	}
	t.Run("a rollback with nothing to undo runs it", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			interrupt(n)
			n.want(n.command(rollback, hooks), model.OutcomeDone)
			n.wantAtRest(startTags)
		})
	})
	t.Run("a command without one says so", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			interrupt(n)
			n.run(rollback)
			n.wantText(strings.Join(n.trace, "\n"), "the --after-step of run 1 did not run for etcd")
		})
	})
}
