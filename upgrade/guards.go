package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/watch"
)

// A guard keeps watch over a pod that has to stay up.
type guard struct {
	file manifest.File
	// task brought the pod up; it is nil for a pod that the run has not touched.
	task *task
	// proof is nil while the pod is excused, because something that it needs is away.
	proof   *watch.Proof
	verdict watch.Verdict
}

// postGuards sets a guard on each pod that was up, or that the run has already brought up.
func (r *runner) postGuards(ctx context.Context) error {
	for _, file := range r.files {
		var by *task
		up := slices.Contains(r.Watched, file.Name())
		for _, t := range r.Tasks {
			switch {
			case t.Action == ActionFinish && t.Phase != notBegun:
				by = nil
			case t.File == file.Name() && t.Result == Done && t.restartsPod():
				by, up, r.unsettled = t, true, true
			}
		}
		if up && file.Pod != nil {
			r.guards = append(r.guards, &guard{file: file, task: by})
		}
	}
	return r.renewGuards(ctx)
}

// guard takes over the proof of a pod that has come back.
func (r *runner) guard(file manifest.File, t *task, proof *watch.Proof) {
	if t.goingBack() || file.Name() == standInLink {
		return
	}
	r.guards = slices.DeleteFunc(r.guards, func(g *guard) bool { return g.file.Name() == file.Name() })
	r.guards = append(r.guards, &guard{file: file, task: t, proof: proof})
}

// relieveGuards ends the watch on a step's own pod, and excuses those that need it.
// A leader that cannot renew its lease for 10 s exits, as it should.
func (r *runner) relieveGuards(t *task) {
	_ = r.clusterProof.abandon()
	r.clusterProof = nil
	if t.Action == ActionWrite {
		return
	}
	r.guards = slices.DeleteFunc(r.guards, func(g *guard) bool { return g.file.Name() == t.File })
	for _, g := range r.guards {
		if t.carriesOthers() && g.file.Component() != manifest.Etcd {
			g.proof = nil
		}
	}
}

// renewGuards holds excused pods to account again, from now on.
func (r *runner) renewGuards(ctx context.Context) error {
	for _, g := range r.guards {
		if g.proof == nil {
			if r.seen.At.IsZero() {
				if _, err := r.look(ctx); err != nil {
					return &halt{err: err}
				}
			}
			goal := r.goalFor(ctx, g.file)
			goal.Stale, goal.Since, goal.TolerateRestarts = exitedIDs(r.seen, goal.Pod), time.Now(), true
			g.proof = watch.NewProof(goal)
		}
	}
	return nil
}

func (r *runner) feedGuards(o watch.Observation) error {
	for _, g := range r.guards {
		if g.proof == nil {
			continue
		}
		if g.verdict = g.proof.Observe(o); g.verdict.State != watch.Failed {
			continue
		}
		if r.checkFile(g.file.Name()) == nil {
			return r.blameGuard(g, g.verdict.Reason)
		}
		g.proof = nil // someone else has replaced it, which ends the run after this step
	}
	return nil
}

// blameGuard holds a pod's own step to account, or else the last step that it depends on.
func (r *runner) blameGuard(g *guard, reason string) *failure {
	t := g.task
	if t == nil && g.file.Component() != manifest.Etcd {
		t = r.lastGuarded((*task).carriesOthers)
	}
	return blame(t, g.file, g.proof, reason)
}

// lastGuarded returns the latest step of some kind that has not yet settled, or nil.
func (r *runner) lastGuarded(is func(*task) bool) *task {
	for _, t := range slices.Backward(r.Tasks) {
		if is(t) && slices.ContainsFunc(r.guards, func(g *guard) bool { return g.task == t }) {
			return t
		}
	}
	return nil
}

// checkGuards probes the earlier steps before another begins.
func (r *runner) checkGuards(ctx context.Context, next *task) error {
	earlier := slices.DeleteFunc(slices.Clone(r.guards), func(g *guard) bool { return g.task == nil || g.file.Name() == next.File })
	return r.hold(ctx, earlier, 0)
}

// settle waits until everything has held for --settle, and the cluster is seen to work.
func (r *runner) settle(ctx context.Context) error {
	if !r.unsettled {
		return nil
	}
	r.startClusterProof(ctx)
	if r.opts.Settle > 0 {
		r.events.activityf("settling: every pod must stay healthy for %s", r.opts.Settle)
	}
	if err := r.hold(ctx, r.guards, r.opts.Settle); err != nil {
		return err
	}
	if err := r.awaitClusterProof(ctx); err != nil {
		return err
	}
	for _, g := range r.guards {
		g.task = nil
	}
	r.unsettled = false
	return nil
}

// hold waits until each of the pods has passed its probes for a time.
func (r *runner) hold(ctx context.Context, guards []*guard, duration time.Duration) error {
	var files []manifest.File
	for _, g := range guards {
		if g.proof != nil {
			g.proof.Extend(duration)
			files = append(files, g.file)
		}
	}
	for start := time.Now(); len(files) > 0; {
		if _, err := r.observe(ctx, files...); err != nil {
			return err
		}
		if err := r.checkDirectory(); err != nil {
			return err
		}
		var pause time.Duration
		var down []string
		for _, g := range guards {
			switch {
			case g.proof == nil || g.verdict.State == watch.Back:
			case g.verdict.State == watch.Holding:
				pause = max(pause, g.verdict.Remaining)
			case time.Since(start) > r.opts.Timeout+duration:
				return r.blameGuard(g, fmt.Sprintf("timed out after %s waiting for it to stay healthy; last seen: %s", r.opts.Timeout+duration, g.verdict.Reason))
			default:
				down = append(down, nameOf(g.file))
				pause = max(pause, 200*time.Millisecond)
			}
		}
		if len(down) > 0 {
			r.events.activityf("waiting for %s to be healthy again", strings.Join(down, " and "))
		}
		if pause == 0 {
			break
		}
		if r.stopped() {
			return errStopped
		}
		r.node.Wait(ctx, min(pause, 500*time.Millisecond))
	}
	return nil
}
