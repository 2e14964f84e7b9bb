package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/manifest"
	"kubestep/node/standin"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

func withStandIn(req model.Request) model.Request {
	return with(req, func(r *model.Request) { r.StandIn = true })
}

// listen collects the text of every event.
func (n *simNode) listen() *[]string {
	var said []string
	n.onEvent = func(e model.Event) { said = append(said, e.Text) }
	return &said
}

func TestTheOldAPIServersShutdownTimeout(t *testing.T) {
	patch := to("1.33.5", manifest.APIServer)
	for name, tc := range map[string]struct {
		req           model.Request
		opts          model.Options
		peers         bool
		oldestRequest time.Duration
		want          string
	}{
		"the only one, idle":                {req: patch, oldestRequest: 5 * time.Millisecond, want: "300ms"},
		"the only one, before etcd's step":  {req: etcdTo("3.5.33"), want: "300ms"},
		"the only one, with a slow request": {req: patch, oldestRequest: model.SlowRequest, want: "2s"},
		"behind a stand-in":                 {req: withStandIn(patch), want: "2s"},
		"one of three":                      {req: patch, peers: true, want: "2s"},
		"with a timeout from the operator":  {req: patch, opts: model.Options{ShutdownTimeout: new(5 * time.Second)}, want: "5s"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(n *simNode) {
				if n.oldestRequest = tc.oldestRequest; tc.peers {
					n.addPeers("3.5.32")
				}
				said := n.listen()
				run := n.command(tc.req, tc.opts)
				kills := slices.DeleteFunc(*said, func(text string) bool { return !strings.Contains(text, "is killed after") })
				if run.Outcome != model.OutcomeDone || len(kills) == 0 || !strings.HasSuffix(kills[0], " "+tc.want) {
					n.failf("want a run that is done, with a kill after %s; got %s and %q", tc.want, run.Outcome, kills)
				}
				n.wantText(strings.Join(run.Steps[0].Notes, "\n"), " "+tc.want+" ")
			})
		})
	}
}

func TestThePausedSchedulerStartsOnlyInItsOwnStep(t *testing.T) {
	simulate(t, func(n *simNode) {
		before := ask(n, func() int { return n.kubelet.serial })
		n.want(n.run(to("1.33.5")), model.OutcomeDone, model.Done, model.Done, model.Done, model.Done)
		if started := ask(n, func() int { return n.kubelet.serial }) - before; started != 3 {
			n.failf("want one new container for each of the three steps, got %d", started)
		}
	})
}

func TestWhenTheControllerManagersLeaseIsFreed(t *testing.T) {
	for name, tc := range map[string]struct {
		req    model.Request
		podRan bool
	}{
		"for the new pod, while the other nodes have the old version": {withStandIn(to("1.33.5")), true},
		"the same in the last step":                                   {withStandIn(to("1.33.5", manifest.APIServer, manifest.ControllerManager)), true},
		"for the other nodes, when they have this version":            {restart(manifest.ControllerManager), false},
		"for the other nodes, before an outage of this one's API":     {to("1.33.5"), false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(n *simNode) {
				n.addPeers("3.5.32")
				if run := n.run(tc.req); run.Outcome != model.OutcomeDone {
					n.failf("got %+v", run.Record)
				}
				first := slices.IndexFunc(n.freedLeases, func(l freedLease) bool { return l.component == manifest.ControllerManager })
				if first < 0 || n.freedLeases[first].podRan != tc.podRan {
					n.failf("want the lease freed first while a pod runs: %t; got %v", tc.podRan, n.freedLeases)
				}
			})
		})
	}
}

func TestTheSettleTimeEndsWithoutTheStandIn(t *testing.T) {
	simulate(t, func(n *simNode) {
		serves := func() bool { return ask(n, func() bool { return n.kubelet.serves(standin.Name) }) }
		var atFirst, atLast bool
		n.when("settling", func() {
			atFirst = serves()
			n.when("removing the stand-in", func() { atLast = serves() })
		})
		n.want(n.command(withStandIn(to("1.33.5", manifest.APIServer)), settling), model.OutcomeDone, model.Done)
		if !atFirst || atLast || n.onEvent != nil {
			n.failf("the stand-in served as the settle time began: %t, and as it ended: %t", atFirst, atLast)
		}
	})
}

func TestInALargeClusterTheClientsReconnectBeforeTheNewAPIServerStarts(t *testing.T) {
	for large, want := range map[bool]time.Duration{false: 0, true: 4 * time.Second} {
		simulate(t, func(n *simNode) {
			n.large = large
			var stopped time.Time
			var waited time.Duration
			n.when("waiting for the kubelet to remove the old pod", func() {
				stopped = time.Now()
				n.when("starting kube-apiserver", func() { waited = time.Since(stopped) })
			})
			n.want(n.run(withStandIn(to("1.33.5", manifest.APIServer))), model.OutcomeDone, model.Done)
			if waited <= want || waited > want+time.Second {
				n.failf("large: %t; the new pod was started %s after the old one's exit, want just over %s", large, waited, want)
			}
		})
	}
}

func TestUnchangedClientsStartOnceTheAPIServerPassesItsProbes(t *testing.T) {
	for name, req := range map[string]model.Request{
		"after its own step": to("1.33.5", manifest.APIServer), "after etcd's step": etcdTo("3.5.33"), "after an undo": to("1.33.91"),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(n *simNode) {
				n.run(req)
				started := func(c manifest.Component) time.Time {
					return ask(n, func() time.Time { return n.kubelet.serving(c).running().Started })
				}
				for _, client := range []manifest.Component{manifest.ControllerManager, manifest.Scheduler} {
					if after := started(client).Sub(started(manifest.APIServer)); after <= 0 || after >= staticpod.StableTime {
						n.failf("%s started %s after the API server", client, after)
					}
				}
			})
		})
	}
}

func TestPausedClientsDoNotStartOnAnAPIServerThatFailsItsChecks(t *testing.T) {
	simulate(t, func(n *simNode) {
		var ran bool
		n.when("kube-apiserver failed", func() {
			ran = ask(n, func() bool { return n.kubelet.serves(manifest.ControllerManager) })
		})
		n.want(n.run(to(fmt.Sprint("1.33.", refusesKubelet), manifest.APIServer)), model.OutcomeUndone, model.RolledBack)
		if ran || n.onEvent != nil {
			n.failf("the controller manager ran against the API server that failed: %t", ran)
		}
	})
}

func TestTheNewAPIServerStartsAtOnceIfTheStandInExits(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.large = true
		var waited time.Duration
		n.when("to reconnect", func() {
			exited := time.Now()
			n.do(func() {
				standIn := n.kubelet.serving(standin.Name)
				standIn.exit(137)
				standIn.restartAt = n.kubelet.now.Add(10 * time.Second)
			})
			n.when("starting kube-apiserver", func() { waited = time.Since(exited) })
		})
		n.want(n.run(withStandIn(to("1.33.5", manifest.APIServer))), model.OutcomeDone, model.Done)
		if waited > time.Second || n.onEvent != nil {
			n.failf("the node had no API server for %s", waited)
		}
	})
}

func TestTheUndoOfTheControllerManagerDoesNotWaitForThePausedScheduler(t *testing.T) {
	simulate(t, func(n *simNode) {
		var waited time.Duration
		n.when("starting kube-controller-manager", func() {
			began := time.Now()
			n.when("kube-controller-manager failed", func() { waited = time.Since(began) })
		})
		run := n.run(withImage("1.33.5", manifest.ControllerManager, "v1.33.91"))
		n.want(run, model.OutcomeUndone, model.Done, model.RolledBack, model.Skipped)
		n.wantAtRest("3.5.32-0 v1.33.5 v1.33.4 v1.33.4")
		if waited >= staticpod.StableTime || n.onEvent != nil {
			n.failf("the undo began %s after the pod's start", waited)
		}
	})
}

func TestARunIsNotDoneIfTheAPIServerExitsAsTheStandInGoes(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("removing the stand-in", func() { n.do(func() { n.inject(apiServerExits, "") }) })
		run := n.run(withStandIn(to("1.33.5", manifest.APIServer)))
		n.want(run, model.OutcomeUndone, model.RolledBack)
		n.wantAtRest(startTags)
	})
}
