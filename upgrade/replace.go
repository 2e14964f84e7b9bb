package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/watch"
)

// A course is one direction of a step: forwards, or back.
type course struct {
	task *task
	// Either may be a file that is absent, or does not decode.
	from, to manifest.File
	// interims are the manifests that may stand in while the old pod stops, best first.
	interims []manifest.File
	// first is recorded before the old pod is retired, and second before to is written.
	first, second phase
	// untouched says that the pod which to describes was never replaced, so it need not be new.
	untouched bool
	patient   bool

	// before runs ahead of the old pod's retirement, and between once it has gone.
	before, between func(context.Context) error
	// also must succeed, besides the pod's probes.
	also func(context.Context) error
}

func (r *runner) forwards(t *task) course {
	before, after := t.before(r.ManifestsDir), t.after(r.ManifestsDir)
	return course{task: t, from: before, to: after, interims: []manifest.File{before, after}, first: retiring, second: starting}
}

func (r *runner) backwards(t *task) course {
	before, after := t.before(r.ManifestsDir), t.after(r.ManifestsDir)
	return course{
		task: t, from: after, to: before, interims: []manifest.File{before, after}, first: undoing, second: reverting,
		untouched: !t.Wrote, patient: t.WasUp,
	}
}

// replace is the quick swap: retire the old pod, write the manifest, prove the new pod.
//
// A pod that finds its predecessor still terminating is requeued for 10 to 15 s,
// so the final manifest is held back until the old pod is wholly gone.
func (r *runner) replace(ctx context.Context, c course) error {
	t := c.task
	resumed := t.Phase == c.second && r.holds(c.to)
	if !resumed {
		if err := r.clearWay(ctx, c); err != nil {
			return err
		}
	}
	if err := r.write(c.to); err != nil || t.Action == ActionWrite {
		return err
	}
	if c.to.Data == nil {
		return r.awaitRemoval(ctx, t.Pod, c.from)
	}
	if c.to.Pod == nil {
		return fmt.Errorf("its manifest is as it was, which does not decode: %w", c.to.Err)
	}

	goal := r.goalFor(ctx, c.to)
	goal.Stale, goal.Since, goal.TolerateRestarts = t.Stale, t.Since, c.patient
	if resumed {
		if err := r.forgive(ctx, &goal); err != nil {
			return err
		}
	}
	if err := r.forceRestart(ctx, c); err != nil {
		return err
	}
	if t.Component == manifest.ControllerManager && r.freeLease(ctx, c.to) && !r.changesElection(t) {
		c.also = r.awaitLeader
	}
	return r.prove(ctx, t, c.to, goal, c.also)
}

// clearWay retires the old pod, and records what is left of it.
func (r *runner) clearWay(ctx context.Context, c course) error {
	t := c.task
	if t.Action == ActionWrite || c.to.Data == nil {
		t.Wrote = true
		return r.advance(t, c.second)
	}
	if _, from, ok := interimFor("", c.interims...); ok && !t.goingBack() && t.Before != nil && !sameContent(from.Data, t.Before) {
		t.Wrote = true
	}
	if err := r.advance(t, c.first); err != nil {
		return err
	}
	var retire func(context.Context) error
	if !c.untouched {
		retire = func(ctx context.Context) error { return r.retire(ctx, t.Pod, c.interims...) }
	}
	for _, do := range []func(context.Context) error{c.before, retire} {
		if do == nil {
			continue
		}
		// An undo writes the old bytes back even if the pod will not leave.
		if err := do(ctx); err != nil && (!t.goingBack() || c.between != nil || !errors.Is(err, errTimedOut)) {
			return err
		}
	}
	if c.between != nil {
		if err := c.between(ctx); err != nil {
			return err
		}
	}
	return r.recordStale(ctx, c)
}

func (r *runner) recordStale(ctx context.Context, c course) error {
	t := c.task
	o, err := r.look(ctx)
	if err != nil && (!t.goingBack() || !errors.Is(err, errTimedOut)) {
		return err
	}
	r.dropBackOff(ctx, o, t.Pod)
	t.Stale = containerIDs(o, t.Pod, func(container watch.Container) bool { return container.Exited || !c.untouched })
	t.Since, t.Wrote = time.Now(), t.Wrote || !t.goingBack()
	return r.advance(t, c.second)
}

// forgive adapts a goal to a run that was interrupted: a reboot ends containers too.
func (r *runner) forgive(ctx context.Context, goal *watch.Goal) error {
	o, err := r.look(ctx)
	goal.Stale = slices.Concat(goal.Stale, containerIDs(o, goal.Pod, func(c watch.Container) bool { return c.Exited && !crashed(c) }))
	goal.TolerateRestarts = goal.TolerateRestarts || slices.ContainsFunc(o.Containers(goal.Pod), func(c watch.Container) bool { return c.Running && c.ProbeErr == "" }) &&
		!slices.ContainsFunc(o.Containers(goal.Pod), crashed)
	return err
}

// forceRestart is for a pod that no label could retire, as when metadata.uid is set.
// The kubelet keeps such a pod, and restarts only the containers whose image has changed.
func (r *runner) forceRestart(ctx context.Context, c course) error {
	_, _, retired := interimFor("", c.interims...)
	unchanged := c.task.Action == ActionRestart
	if retired || c.to.Pod.UID == "" && !unchanged {
		return nil
	}
	for _, pod := range r.seen.Incarnations(c.task.Pod) {
		for _, container := range pod.Containers {
			if !unchanged && pod.UID != string(c.to.Pod.UID) || !container.Running || !slices.Contains(c.task.Stale, container.ID) {
				continue
			}
			// That is time enough for the kubelet to read the file. An API server exits at once on a second SIGTERM.
			if err := sleep(ctx, time.Second); err != nil || r.node.Refusing(ctx, c.to) {
				return err
			}
			grace := gracePeriod(c.to)
			if drain, cut := r.drainTime(c.to); cut {
				grace = drain
			}
			r.events.activityf("stopping the old container")
			if err := r.node.Stop(ctx, container.ID, grace); err != nil {
				return fmt.Errorf("stopping the old container: %w", err)
			}
		}
	}
	return nil
}
