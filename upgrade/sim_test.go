package upgrade

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kubestep/manifest"
)

var simSeed = flag.Uint64("seed", 1, "seed of the simulation's choices")

const startTags = "3.5.32-0 v1.33.4 v1.33.4 v1.33.4"

// A scene is a command, and where it must leave the node however it is interrupted.
type scene struct {
	name    string
	request func(*world) Request
	opts    Options
	outcome Outcome
	tags    string
	// oneWay says that rollback may be refused, or has nothing to do with the command.
	oneWay bool
}

func to(text string, components ...manifest.Component) Request {
	return Request{Kind: KindUpgrade, To: version(text), Components: components}
}

func just(req Request) func(*world) Request { return func(*world) Request { return req } }

var scenes = []scene{
	{name: "patch", request: just(to("1.33.5")), outcome: OutcomeDone, tags: "3.5.32-0 v1.33.5 v1.33.5 v1.33.5"},
	{name: "crash", request: just(to("1.33.91", manifest.APIServer)), outcome: OutcomeUndone, tags: startTags},
	{
		name: "hooks", request: just(to("1.33.5", manifest.Scheduler)), opts: Options{BeforeStep: "drain", AfterStep: "undrain"},
		outcome: OutcomeDone, tags: "3.5.32-0 v1.33.4 v1.33.4 v1.33.5",
	},
	{
		name: "stand-in", request: just(Request{Kind: KindUpgrade, To: version("1.33.5"), Components: []manifest.Component{manifest.APIServer}, StandIn: true}),
		opts: Options{Drain: new(defaultDrain)}, outcome: OutcomeDone, tags: "3.5.32-0 v1.33.5 v1.33.4 v1.33.4",
	},
	{
		name: "minor with etcd", request: just(Request{Kind: KindUpgrade, To: version("1.34.3"), Etcd: version("3.6.12"), Components: []manifest.Component{manifest.APIServer}}),
		outcome: OutcomeDone, tags: "3.6.12-0 v1.34.3 v1.33.4 v1.33.4", oneWay: true,
	},
	{name: "etcd crash", request: just(Request{Kind: KindUpgrade, Etcd: version("3.6.91")}), outcome: OutcomeUndone, tags: startTags},
	{
		name: "rollback", outcome: OutcomeDone, tags: startTags, oneWay: true,
		request: func(w *world) Request {
			w.run(to("1.33.5", manifest.APIServer))
			return Request{Kind: KindRollback}
		},
	},
	{
		name: "restore", outcome: OutcomeDone, tags: startTags, oneWay: true,
		request: func(w *world) Request {
			w.restoring = true
			return Request{Kind: KindRestore, Path: w.run(Request{Kind: KindUpgrade, Etcd: version("3.6.12")}).Steps[0].Snapshot}
		},
	},
}

// TestEveryFaultAtEveryEffect strikes each scene at each of its effects in each way.
// The world checks the promises as it goes, and one more command must put things right.
func TestEveryFaultAtEveryEffect(t *testing.T) {
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var effects []string
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				if _, run := w.command(s.request(w), s.opts, fault{}, nil); run.Outcome != s.outcome {
					w.broken("undisturbed, it ends as %q", run.Outcome)
				}
				effects = w.effects
				w.wantAtRest(s.tags)
			})
			strikes := 0
			for i, effect := range effects {
				for _, kind := range []faultKind{sigkill, powerCut, oneError, diskFull, kubeletRestart} {
					// A disk fills only when something is created, and the kubelet cares only for manifests.
					if !t.Failed() && (kind != diskFull || strings.HasPrefix(effect, "create")) && (kind != kubeletRestart || strings.Contains(effect, "/manifests")) {
						strikes++
						synctest.Test(t, func(t *testing.T) { s.strike(t, fault{kind, i + 1}) })
					}
				}
			}
			t.Logf("%d effects, %d strikes", len(effects), strikes)
		})
	}
}

func (s scene) strike(t *testing.T, f fault) {
	random := rand.New(rand.NewPCG(*simSeed, uint64(f.at)<<8|uint64(len(f.kind))))
	w := newWorld(t)
	req := s.request(w)
	w.trace = []string{fmt.Sprintf("%s at effect %d, seed %d", f.kind, f.at, *simSeed)}
	w.command(req, s.opts, f, nil)
	if f.kind == powerCut {
		w.cutPower(random.IntN(2) == 0)
	}

	// Left alone, a node with good images comes back by itself.
	if delay := []time.Duration{0, 3 * time.Second, time.Minute}[random.IntN(3)]; delay > 0 {
		if w.pass(delay); delay == time.Minute && s.outcome == OutcomeDone && !w.restoring {
			w.wantServing()
		}
	}

	tags := s.tags
	if runs, _ := History(w.stateDir); len(runs) > 0 && !s.oneWay && s.opts.AfterStep == "" && random.IntN(4) == 0 {
		req, tags = Request{Kind: KindRollback}, startTags
	}
	if _, run := w.command(req, s.opts, fault{}, nil); run.Outcome != s.outcome && run.Outcome != OutcomeDone {
		w.broken("the next command ends as %q", run.Outcome)
	}
	w.wantAtRest(tags)
	if w.restoring {
		kept, _ := filepath.Glob(filepath.Join(w.root, "etcd", "*", "old-member", "version"))
		if len(kept) == 0 || string(w.disk.read(kept[0])) != "3.6.0" || w.etcdData().Minor != 5 {
			w.broken("want the snapshot in place and the earlier data kept, in one of %v", kept)
		}
	}
}
