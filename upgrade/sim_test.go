package upgrade

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

var (
	simSeed = flag.Uint64("seed", 1, "seed of the simulation's choices")
	long    = flag.Bool("long", false, "try every fault, and many more random sequences, from a fresh seed unless -seed is given")
)

func TestMain(m *testing.M) {
	flag.Parse()
	seedGiven := false
	flag.Visit(func(f *flag.Flag) { seedGiven = seedGiven || f.Name == "seed" })
	if *long && !seedGiven {
		*simSeed = rand.Uint64N(1e9)
		fmt.Printf("the simulation's seed is %d; repeat it with -long -seed %[1]d\n", *simSeed)
	}
	debug.SetGCPercent(800) // the heap is small, and nearly all of it is garbage from decoding YAML
	os.Exit(m.Run())
}

// A scenario is a command, and where it must leave the node however it is interrupted.
type scenario struct {
	name string
	// request sets the node up, and returns the command.
	request func(*simNode) model.Request
	opts    model.Options
	outcome model.Outcome
	tags    string
	// oneWay says that rollback may be refused, or has nothing to do with the command.
	oneWay bool
	// leavesEtcdDown says that the node does not recover by itself from an interruption.
	leavesEtcdDown bool
	// check, if set, looks at the node in the end.
	check func(*simNode)
}

func just(req model.Request) func(*simNode) model.Request {
	return func(*simNode) model.Request { return req }
}

var scenarios = []scenario{
	{name: "patch", request: just(to("1.33.5")), outcome: model.OutcomeDone, tags: "3.5.32-0 v1.33.5 v1.33.5 v1.33.5"},
	{name: "crash", request: just(to("1.33.91", manifest.APIServer)), outcome: model.OutcomeUndone, tags: startTags},
	{
		name: "hooks", request: just(to("1.33.5", manifest.Scheduler)), opts: model.Options{BeforeStep: leaveBalancer, AfterStep: joinBalancer},
		outcome: model.OutcomeDone, tags: "3.5.32-0 v1.33.4 v1.33.4 v1.33.5",
	},
	{
		name: "stand-in", outcome: model.OutcomeDone, tags: "3.5.32-0 v1.33.5 v1.33.4 v1.33.4", opts: settling,
		request: func(n *simNode) model.Request {
			n.large = true
			return withStandIn(to("1.33.5", manifest.APIServer))
		},
	},
	{
		name: "stand-in for etcd on three nodes", outcome: model.OutcomeDone, tags: "3.6.12-0 v1.33.5 v1.33.4 v1.33.4", oneWay: true,
		request: func(n *simNode) model.Request {
			n.addPeers("3.5.32")
			return with(to("1.33.5", manifest.APIServer), func(r *model.Request) { r.Etcd, r.StandInByDefault = version("3.6.12"), true })
		},
	},
	{
		name: "behind a balancer", outcome: model.OutcomeDone, tags: "3.5.32-0 v1.33.5 v1.33.4 v1.33.4", opts: balancerHooks,
		request: func(n *simNode) model.Request {
			n.addPeers("3.5.32")
			return to("1.33.5", manifest.APIServer)
		},
	},
	{
		name: "minor with etcd", request: just(with(to("1.34.3", manifest.APIServer), func(r *model.Request) { r.Etcd = version("3.6.12") })),
		outcome: model.OutcomeDone, tags: "3.6.12-0 v1.34.3 v1.33.4 v1.33.4", oneWay: true,
	},
	{
		name: "etcd auto through two releases", outcome: model.OutcomeDone, tags: "3.6.11-0 v1.34.3 v1.33.4 v1.33.4", oneWay: true,
		request: func(n *simNode) model.Request {
			n.run(etcdTo("3.5.21"))
			n.images["k8s.io/etcd:3.5.32-0"], n.images["k8s.io/etcd:3.6.11-0"] = true, true
			return with(to("1.34.3", manifest.APIServer), func(r *model.Request) { r.EtcdAuto = true })
		},
	},
	{
		name: "reversible minor", outcome: model.OutcomeDone, tags: "3.6.12-0 v1.34.3 v1.33.4 v1.33.4", oneWay: true,
		request: just(with(reversibleMinor(), func(r *model.Request) { r.Components = []manifest.Component{manifest.APIServer} })),
	},
	{
		name: "commit", outcome: model.OutcomeDone, tags: "3.6.12-0 v1.34.3 v1.34.3 v1.34.3", oneWay: true,
		request: func(n *simNode) model.Request {
			n.run(reversibleMinor())
			return commit
		},
		check: func(n *simNode) { n.wantCommitted() },
	},
	{
		name: "etcd downgrade", outcome: model.OutcomeDone, tags: startTags, oneWay: true,
		request: func(n *simNode) model.Request {
			n.run(etcdTo("3.6.12"))
			return etcdTo("3.5.32")
		},
	},
	{
		name: "restore with the manifests", outcome: model.OutcomeDone, tags: startTags, oneWay: true, leavesEtcdDown: true,
		request: func(n *simNode) model.Request {
			return restoreWithManifests(n.run(with(to("1.34.3", manifest.APIServer), func(r *model.Request) { r.Etcd = version("3.6.12") })).Steps[0].Snapshot)
		},
	},
	{name: "etcd crash", request: just(etcdTo("3.6.91")), outcome: model.OutcomeUndone, tags: startTags},
	{
		name: "etcd on three nodes", outcome: model.OutcomeDone, tags: "3.6.12-0 v1.33.4 v1.33.4 v1.33.4",
		request: func(n *simNode) model.Request {
			n.addPeers("3.5.32")
			return etcdTo("3.6.12")
		},
	},
	{
		name: "rollback", outcome: model.OutcomeDone, tags: startTags, oneWay: true,
		request: func(n *simNode) model.Request {
			n.run(to("1.33.5", manifest.APIServer))
			return rollback
		},
	},
	{
		name: "file", outcome: model.OutcomeDone, tags: startTags, oneWay: true,
		request: func(n *simNode) model.Request { return n.applyFile("new") },
		check:   func(n *simNode) { n.wantText(n.fileText(n.sharedFile()), "new") },
	},
	{
		name: "bad file in place", outcome: model.OutcomeUndone, tags: startTags, oneWay: true,
		request: func(n *simNode) model.Request {
			n.run(restart(manifest.Scheduler))
			n.editInPlace("stops kube-controller-manager")
			return restart(manifest.ControllerManager)
		},
		check: func(n *simNode) { n.wantText(n.fileText(n.sharedFile()), "good") },
	},
	{
		name: "certificates", outcome: model.OutcomeDone, tags: "3.5.32-0 v1.33.4 v1.33.4 v1.33.5", oneWay: true,
		request: func(n *simNode) model.Request {
			n.addCertificates(30 * day)
			return with(to("1.33.5", manifest.Scheduler), func(r *model.Request) { r.RenewByDefault = true })
		},
		check: func(n *simNode) { n.wantText(fmt.Sprint(n.renewed()), "[scheduler.conf]") },
	},
	{
		name: "restore", outcome: model.OutcomeDone, tags: startTags, oneWay: true, leavesEtcdDown: true,
		request: func(n *simNode) model.Request { return restore(n.run(etcdTo("3.6.12")).Steps[0].Snapshot) },
		check: func(n *simNode) {
			kept, _ := filepath.Glob(filepath.Join(n.dataDir(), "*", "old-member", "db"))
			if len(kept) == 0 || n.dataAt(kept[0]).version.Minor != 6 || n.dataAt(databaseIn(n.dataDir())).version.Minor != 5 {
				n.failf("want the snapshot in place and the earlier data kept, in one of %v", kept)
			}
		},
	},
}

// TestEveryFaultAtEveryEffect injects each kind of fault at each effect of each scenario.
// The node checks the promises as it goes, and one more command must put things right.
func TestEveryFaultAtEveryEffect(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var effects []string
			var hasPeers bool
			simulate(t, func(n *simNode) {
				if run := n.command(s.request(n), s.opts); run.Outcome != s.outcome {
					n.failf("undisturbed, it ends as %q", run.Outcome)
				}
				effects, hasPeers = n.process.effects, len(n.peers) > 0
				n.wantAtRest(s.tags)
			})
			var faults []fault
			for i, effect := range effects {
				for _, kind := range append(slices.Clone(processFaults), peerFails) {
					// A disk fills only when something is created, and the kubelet cares only for manifests.
					switch {
					case kind == diskFull && !strings.HasPrefix(effect, "create"):
					case kind == kubeletRestart && !strings.Contains(effect, "/manifests"):
					case kind == peerFails && !hasPeers:
					default:
						faults = append(faults, fault{kind: kind, at: i + 1})
					}
				}
			}
			for i, f := range faults {
				if !t.Failed() && i%sample() == 0 {
					simulate(t, func(n *simNode) { s.runWithFault(n, f) })
				}
			}
			t.Logf("%d effects, %d faults", len(effects), len(faults))
		})
	}
}

// shortSample is how many cases -short passes over for each one that it runs. It is for the race detector.
const shortSample = 101

// sample returns n if one fault in every n is to be tried. It is prime, so that each kind of fault has its turn.
func sample() int {
	switch {
	case testing.Short():
		return shortSample
	case !*long:
		return 11
	}
	return 1
}

func (s scenario) runWithFault(n *simNode, f fault) {
	random := rand.New(rand.NewPCG(*simSeed, uint64(f.at)<<8|uint64(len(f.kind))))
	req := s.request(n)
	n.trace = []string{fmt.Sprintf("seed %d", *simSeed)}
	n.command(req, s.opts, f)
	if f.kind == powerCut {
		n.cutPower(random.IntN(2) == 0)
	}
	n.repairPeers()

	// Left alone, a node with good images comes back by itself.
	delay := []time.Duration{0, 3 * time.Second, time.Minute}[random.IntN(3)]
	n.pass(delay)
	if delay == time.Minute && s.outcome == model.OutcomeDone && !s.leavesEtcdDown {
		n.wantServing()
	}

	tags := s.tags
	if len(n.history()) > 0 && !s.oneWay && s.opts.AfterStep == "" && random.IntN(4) == 0 {
		req, tags = rollback, startTags
	}
	run := n.command(req, s.opts)
	if run.Outcome == model.OutcomeUndone && s.outcome == model.OutcomeDone && run.plan.Resumes != "" {
		run = n.command(req, s.opts) // the fault made a step fail, and that command finished its undo
	}
	if run.Outcome != s.outcome && run.Outcome != model.OutcomeDone {
		n.failf("the next command ends as %q", run.Outcome)
	}
	n.wantAtRest(tags)
	if s.check != nil {
		s.check(n)
	}
}

// simulate runs a test on a fresh simulated node.
func simulate(t *testing.T, test func(*simNode)) {
	synctest.Test(t, func(t *testing.T) { test(newSimNode(t)) })
}
