package upgrade

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kubestep/manifest"
)

// simulate runs a test on a fresh simulated node.
func simulate(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

func (w *world) want(run Run, outcome Outcome, results ...Result) {
	w.t.Helper()
	var got []Result
	for _, step := range run.Steps {
		got = append(got, step.Result)
	}
	if run.Outcome != outcome || !slices.Equal(got, results) {
		w.broken("got %s %v, want %s %v", run.Outcome, got, outcome, results)
	}
}

func (w *world) wantText(text, part string) {
	w.t.Helper()
	if !strings.Contains(text, part) {
		w.broken("%q does not say %q", text, part)
	}
}

// when has something happen at the first event that says a text.
func (w *world) when(text string, do func()) {
	w.onEvent = func(e Event) {
		if strings.Contains(e.Text, text) {
			w.onEvent = nil
			do()
		}
	}
}

func (w *world) replaceInManifest(component manifest.Component, from, to string) {
	w.handEdit(component, []byte(strings.Replace(w.text(component), from, to, 1)))
}

// withImage upgrades to a version, but for one component.
func withImage(target string, component manifest.Component, tag string) Request {
	req := to(target)
	req.Images = map[manifest.Component]manifest.Image{component: manifest.Image("k8s.io/" + string(component) + ":" + tag)}
	return req
}

func TestNoPodWaitsForTheKubeletsRequeue(t *testing.T) {
	simulate(t, func(w *world) {
		runs := []Run{w.run(to("1.33.5")), w.run(Request{Kind: KindRollback}), w.run(to("1.33.91")), w.run(Request{Kind: KindUpgrade, Etcd: version("3.6.12")})}
		for _, run := range runs {
			for _, step := range run.Steps {
				if took := step.Ended.Sub(step.Started); took >= 12*time.Second {
					w.broken("%s of %s took %s of simulated time", run.Kind, step.Component, took)
				}
			}
		}
	})
}

func TestProvedStepsStayWhenALaterOneFails(t *testing.T) {
	simulate(t, func(w *world) {
		w.want(w.run(withImage("1.34.3", manifest.ControllerManager, "v1.34.91")), OutcomeUndone, Done, RolledBack, Skipped)
		w.wantAtRest("3.5.32-0 v1.34.3 v1.33.4 v1.33.4")
		if w.snapshots != 1 || w.config.KubernetesVersion != "v1.33.4" {
			w.broken("want one snapshot and kubeadm's records as they were; got %d and %s", w.snapshots, w.config.KubernetesVersion)
		}
	})
}

func TestAnEarlierStepStaysUnderWatch(t *testing.T) {
	t.Run("within a minor it is undone by itself", func(t *testing.T) {
		simulate(t, func(w *world) {
			_, run := w.command(withImage("1.33.5", manifest.ControllerManager, "v1.33.92"), Options{Settle: 20 * time.Second}, fault{}, nil)
			if run.Outcome != OutcomeUndone || run.Steps[0].Result != Done || run.Steps[1].Result != RolledBack {
				w.broken("got %+v", run)
			}
			w.wantText(run.Error, "it came back, but then")
		})
	})
	t.Run("across a minor its clients go back first", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.when("settling", func() { ask(w, func() bool { w.kubelet.serving(manifest.APIServer).exit(1); return true }) })
			_, run := w.command(to("1.34.3"), Options{Settle: 20 * time.Second}, fault{}, nil)
			w.want(run, OutcomeUndone, RolledBack, RolledBack, RolledBack, Skipped)
			w.wantAtRest(startTags)
		})
	})
}

func TestTheWaitForSeveralPodsIsSaidOnce(t *testing.T) {
	simulate(t, func(w *world) {
		var said []string
		w.when("settling", func() {
			ask(w, func() bool {
				for _, name := range []manifest.Component{manifest.ControllerManager, manifest.Scheduler} {
					w.kubelet.serving(name).running().Started = w.kubelet.now.Add(5 * time.Second) // it fails its probes until then
				}
				return true
			})
			w.onEvent = func(e Event) {
				if strings.Contains(e.Text, "healthy again") {
					said = append(said, e.Text)
				}
			}
		})
		w.command(to("1.33.5", manifest.APIServer), Options{Settle: 20 * time.Second}, fault{}, nil)
		if want := []string{"waiting for kube-controller-manager and kube-scheduler to be healthy again"}; !slices.Equal(said, want) {
			w.broken("got %q, want %q", said, want)
		}
	})
}

func TestATimeoutSaysWhatItSawLast(t *testing.T) {
	simulate(t, func(w *world) {
		_, run := w.command(to("1.33.93", manifest.Scheduler), Options{Timeout: 10 * time.Second}, fault{}, nil)
		w.want(run, OutcomeUndone, RolledBack)
		w.wantText(run.Error, "timed out after 10s waiting for it to pass its probes; last seen: connection refused")
		w.wantAtRest(startTags)
	})
}

func TestEtcdIsNeverPutBackPastThePointOfNoReturn(t *testing.T) {
	simulate(t, func(w *world) {
		_, run := w.command(Request{Kind: KindUpgrade, Etcd: version("3.6.92")}, Options{Settle: 20 * time.Second}, fault{}, nil)
		w.want(run, OutcomeFailed, Failed, Skipped)
		w.wantText(run.Hint, "kubestep etcd restore "+run.Steps[0].Snapshot)
		w.wantText(w.tags(), "3.6.92-0")

		plan, _ := w.command(Request{Kind: KindRollback}, Options{}, fault{}, nil)
		w.wantText(refusalOf(plan, "etcd-downgrade").Hint, run.Steps[0].Snapshot)

		w.restoring = true
		w.want(w.run(Request{Kind: KindRestore, Path: run.Steps[0].Snapshot}), OutcomeDone, Done, Done, Done)
		w.wantAtRest(startTags)
	})
}

func TestAnInterruptedRestoreCanBeRolledBack(t *testing.T) {
	simulate(t, func(w *world) {
		w.restoring = true
		restore := Request{Kind: KindRestore, Path: w.run(Request{Kind: KindUpgrade, Etcd: version("3.6.12")}).Steps[0].Snapshot}
		w.when("starting etcd", func() { w.fault = fault{sigkill, len(w.effects) + 1} })
		w.run(restore)
		if plan, _ := w.command(to("1.33.5"), Options{}, fault{}, nil); !plan.Refused() {
			w.broken("an upgrade was let in")
		}
		if run := w.run(Request{Kind: KindRollback}); run.Outcome != OutcomeUndone || run.Error != "" {
			w.broken("got %+v", run)
		}
		w.wantAtRest("3.6.12-0 v1.33.4 v1.33.4 v1.33.4")
	})
}

func TestSomeoneElsesEditIsKept(t *testing.T) {
	for _, tc := range []struct {
		cue     string
		edited  manifest.Component
		results []Result
	}{
		{"draining", manifest.APIServer, []Result{Failed, Skipped, Skipped, Skipped}},
		{"starting kube-apiserver", manifest.APIServer, []Result{Failed, Skipped, Skipped, Skipped}},
		{"starting kube-apiserver", manifest.Scheduler, []Result{Done, Skipped, Skipped, Skipped}},
		{"starting kube-controller-manager", manifest.APIServer, []Result{Done, Done, Skipped, Skipped}},
	} {
		t.Run(tc.cue+", "+string(tc.edited), func(t *testing.T) {
			simulate(t, func(w *world) {
				w.when(tc.cue, func() { w.replaceInManifest(tc.edited, "spec:", "# mine\nspec:") })
				run := w.run(to("1.33.5"))
				w.want(run, OutcomeFailed, tc.results...)
				w.wantText(run.Error, "someone else changed "+string(tc.edited))
				w.wantText(w.text(tc.edited), "# mine")

				w.pass(time.Minute)
				w.run(to("1.33.5"))
				w.wantAtRest("3.5.32-0 v1.33.5 v1.33.5 v1.33.5")
				w.wantText(w.text(tc.edited), "# mine")
			})
		})
	}
}

func TestStopFinishesTheCurrentStep(t *testing.T) {
	simulate(t, func(w *world) {
		stop := make(chan struct{})
		w.when("draining", func() { close(stop) })
		_, run := w.command(to("1.33.5"), Options{}, fault{}, stop)
		w.want(run, OutcomeUnfinished, Done, Planned, Planned, Planned)
		if plan, _ := w.command(to("1.33.6"), Options{}, fault{}, nil); refusalOf(plan, ruleRunUnfinished).Rule == "" || w.mark != run.ID {
			w.broken("the unfinished run stands in nobody's way")
		}
		w.want(w.run(to("1.33.5")), OutcomeDone, Done, Done, Done, Done)
	})
}

func TestADownAPIServerIsRepaired(t *testing.T) {
	for name, tag := range map[string]string{"crashing": "v1.33.91", "after a reboot": "v1.33.91", "a typo that never ran": "v1.43.91"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.images["k8s.io/kube-apiserver:v1.33.91"] = true
				w.replaceInManifest(manifest.APIServer, "v1.33.4", tag)
				w.pass(time.Minute)
				if name == "after a reboot" {
					w.cutPower(true)
				}
				if plan, _ := w.command(to("1.33.5", manifest.Scheduler), Options{}, fault{}, nil); refusalOf(plan, "cluster-unreachable").Rule == "" {
					w.broken("what is no repair went ahead without the cluster")
				}
				w.lenient = true
				w.want(w.run(to("1.33.5")), OutcomeDone, Done, Done, Done)
				w.wantAtRest("3.5.32-0 v1.33.5 v1.33.5 v1.33.5")
			})
		})
	}
}

func TestAKubeletThatOnlySeemsToHaveSynced(t *testing.T) {
	simulate(t, func(w *world) {
		w.when("draining", func() {
			ask(w, func() bool {
				w.kubelet.synced, w.kubelet.claimsSync = false, true
				return true
			})
		})
		w.want(w.run(to("1.33.5", manifest.APIServer)), OutcomeDone, Done)
		w.wantAtRest("3.5.32-0 v1.33.5 v1.33.4 v1.33.4")
	})
}

func TestADryRunHasNoEffect(t *testing.T) {
	simulate(t, func(w *world) {
		plan, _ := w.command(Request{Kind: KindUpgrade, To: version("1.34.3"), Etcd: version("3.6.12")}, Options{DryRun: true}, fault{}, nil)
		if !plan.Changes() || len(w.effects) > 0 {
			w.broken("effects: %v", w.effects)
		}
		_, run := w.command(Request{Kind: KindUpgrade, To: version("1.34.3"), Etcd: version("3.6.12")}, Options{ExpectPlan: plan.Fingerprint}, fault{}, nil)
		w.want(run, OutcomeDone, Done, Done, Done, Done, Done)
		again, _ := w.command(Request{Kind: KindUpgrade, To: version("1.34.3"), Etcd: version("3.6.12")}, Options{ExpectPlan: plan.Fingerprint}, fault{}, nil)
		if again.Refused() || again.Changes() {
			w.broken("the same command again is not a quiet success")
		}
		for _, step := range plan.Steps[:4] {
			if w.text(step.Component) != string(step.After) {
				w.broken("%s is not as the plan showed", step.File)
			}
		}
	})
}

func TestRollbackOfSeveralMinors(t *testing.T) {
	simulate(t, func(w *world) {
		w.want(w.run(Request{Kind: KindUpgrade, Via: []manifest.Version{version("1.34.3")}, To: version("1.35.1")}), OutcomeDone, slices.Repeat([]Result{Done}, 9)...)
		if plan, _ := w.command(Request{Kind: KindRollback}, Options{}, fault{}, nil); refusalOf(plan, ruleDowngrade).Rule == "" {
			w.broken("it went back a minor without consent")
		}
		for _, changes := range []bool{true, false} {
			if _, run := w.command(Request{Kind: KindRollback}, Options{Skip: skipping(ruleDowngrade)}, fault{}, nil); run.Changed() != changes || run.Outcome != OutcomeDone {
				w.broken("got %+v", run)
			}
			w.wantAtRest(startTags)
		}
		w.wantText(w.config.KubernetesVersion, "v1.33.4")
	})
}

func TestPruningKeepsTheLastGoodRun(t *testing.T) {
	simulate(t, func(w *world) {
		for _, req := range []Request{to("1.33.5", manifest.Scheduler), to("1.33.6", manifest.Scheduler), to("1.33.91", manifest.Scheduler),
			{Kind: KindRestart, Components: []manifest.Component{manifest.Scheduler}}, to("1.33.91", manifest.Scheduler)} {
			w.command(req, Options{Keep: 2}, fault{}, nil)
		}
		runs, err := History(w.stateDir)
		var ids []string
		for _, run := range runs {
			ids = append(ids, run.ID)
		}
		if want := []string{"2", "4", "5"}; err != nil || !slices.Equal(ids, want) {
			w.broken("kept %v (%v), want %v", ids, err, want)
		}
		// The last run left nothing, which is no reason to undo the one before.
		if w.run(Request{Kind: KindRollback}).Changed() {
			w.broken("rollback reached past the last run")
		}
	})
}

func TestAnotherPodComesAndGoes(t *testing.T) {
	const name = "second-scheduler"
	apply := func(w *world, tag string) Run {
		w.lenient = true // a new file has a mode of its own
		text := strings.Replace(string(simManifestText(w.root, manifest.Scheduler, tag)), "{name: kube-scheduler,", "{name: "+name+",", 1)
		return w.run(Request{Kind: KindApply, Path: "new.yaml", Content: []byte(text)})
	}
	wantGone := func(w *world) {
		if w.text(name) != "" || slices.ContainsFunc(w.kubelet.pods, func(p *simPod) bool { return p.file.Pod.Name == name && p.running() != nil }) {
			w.broken("%s is still there", name)
		}
		w.wantAtRest(startTags)
	}
	t.Run("rolled back", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.want(apply(w, "v1.33.4"), OutcomeDone, Done)
			w.want(w.run(Request{Kind: KindRollback}), OutcomeDone, Done)
			wantGone(w)
		})
	})
	t.Run("undone", func(t *testing.T) {
		simulate(t, func(w *world) {
			w.want(apply(w, "v1.33.91"), OutcomeUndone, RolledBack)
			wantGone(w)
		})
	})
}
