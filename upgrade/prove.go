package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/node/cri"
	"kubestep/watch"
)

// holdTime is how long a new pod must pass its probes without a restart.
const holdTime = 2 * time.Second

var errTimedOut = errors.New("timed out")

// observe takes one look, and shows it to the guards.
func (r *runner) observe(ctx context.Context, probed ...manifest.File) (watch.Observation, error) {
	r.asked = time.Now()
	if r.seen = r.node.Observe(ctx, probed...); ctx.Err() != nil {
		return r.seen, ctx.Err()
	}
	return r.seen, r.feedGuards(r.seen)
}

// look is observe that waits for the runtime to answer.
func (r *runner) look(ctx context.Context) (watch.Observation, error) {
	for start := time.Now(); ; r.node.Wait(ctx, 100*time.Millisecond) {
		o, err := r.observe(ctx)
		if err != nil || o.Err == "" {
			return o, err
		}
		if time.Since(start) > r.opts.Timeout {
			return o, fmt.Errorf("%w after %s waiting for the container runtime: %s", errTimedOut, r.opts.Timeout, o.Err)
		}
		r.events.activityf("waiting for the container runtime")
	}
}

// prove waits until a pod is back and also has succeeded, and then leaves it under guard.
func (r *runner) prove(ctx context.Context, t *task, file manifest.File, goal watch.Goal, also func(context.Context) error) error {
	goal.Hold = holdTime
	proof := watch.NewProof(goal)
	isOld := func(p watch.Pod, c watch.Container) bool { return p.Interim != "" || slices.Contains(goal.Stale, c.ID) }
	drain, stall := r.newDrain(file), newStallCheck(file, 20*time.Second) // longer than the requeue
	var further *attempt
	defer func() { _ = further.abandon() }()

	r.events.activityf("starting %s", nameOf(file))
	for start, unstuck := time.Now(), false; ; {
		o, err := r.observe(ctx, file)
		if err == nil && file.Name() != standInLink {
			err = r.checkFile(file.Name())
		}
		if err != nil {
			return err
		}
		verdict, late := proof.Observe(o), time.Since(start) > r.opts.Timeout
		pause := 100 * time.Millisecond
		switch verdict.State {
		case watch.Failed:
			return blame(t, file, proof, verdict.Reason)
		case watch.Waiting:
			if late {
				return blame(t, file, proof, fmt.Sprintf("timed out after %s waiting for it to pass its probes; last seen: %s", r.opts.Timeout, verdict.Reason))
			}
			fresh := runningIn(o, goal.Pod, func(p watch.Pod, c watch.Container) bool { return !isOld(p, c) })
			if len(fresh) > 0 {
				r.events.activityf("waiting for %s to pass its probes", nameOf(file))
			}
			old := runningIn(o, goal.Pod, isOld)
			r.tend(ctx, drain, old)
			begun := slices.ContainsFunc(o.Incarnations(goal.Pod), func(p watch.Pod) bool {
				return slices.ContainsFunc(p.Containers, func(c watch.Container) bool { return !isOld(p, c) })
			})
			if !unstuck && (!begun || len(old) > 0) && r.stalled(ctx, stall) {
				if unstuck = true; r.unstick(ctx, file, isOld) != nil {
					r.events.noticef("the kubelet could not be restarted; run `systemctl restart kubelet`")
				}
			}
		default:
			r.stuck = false
			if further == nil && also != nil {
				further = keepTrying(ctx, also)
			}
			r.proveClusterEarly(ctx, t)
			if verdict.State == watch.Holding {
				r.events.activityf("%s is healthy, and must stay so for %s", nameOf(file), holdTime)
				pause = min(verdict.Remaining, 250*time.Millisecond)
			} else if further == nil || further.succeeded() {
				r.guard(file, t, proof)
				return nil
			} else if late {
				return blame(t, file, proof, fmt.Sprintf("it passes its probes, but after %s: %v", r.opts.Timeout, further.abandon()))
			} else {
				r.events.activityf("waiting for %s to take up its work", nameOf(file))
			}
		}
		r.node.Wait(ctx, pause)
	}
}

func nameOf(file manifest.File) string {
	switch {
	case file.Name() == standInLink:
		return "the stand-in"
	case file.Pod == nil:
		return file.Name()
	}
	return file.Pod.Name
}

// blame gathers the evidence at once: the kubelet deletes a pod's log soon after the pod.
func blame(t *task, file manifest.File, proof *watch.Proof, reason string) *failure {
	const logLines, journalLines = 30, 3
	if t == nil || t.File != file.Name() {
		reason = nameOf(file) + ": " + reason
	}
	container, events := proof.Evidence()
	f := &failure{blamed: t, reason: reason, log: cri.LogTail(container.LogPath, logLines)}
	for _, event := range events[max(0, len(events)-journalLines):] {
		f.journal = append(f.journal, event.Text)
	}
	return f
}
