package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/watch"
)

// interimFor returns the first candidate that a label turns into another pod, with the label and without.
func interimFor(label string, candidates ...manifest.File) (interim, from manifest.File, ok bool) {
	for _, from := range candidates {
		if from.Pod == nil || from.Pod.UID != "" {
			continue
		}
		interim, err := from.WithLabel(cmp.Or(label, watch.InterimLabels()[0]))
		if plain, _ := withoutInterim(interim); err == nil && sameContent(plain.Data, from.Data) {
			return interim, from, true
		}
	}
	return manifest.File{}, manifest.File{}, false
}

// retire has the kubelet stop a pod, while its manifest stays one that works.
// Should the interim pod start, it is retired in turn by the other label.
func (r *runner) retire(ctx context.Context, pod string, candidates ...manifest.File) error {
	return r.retireUntil(ctx, pod, false, candidates...)
}

// retireUntil can return as soon as the pod's processes have ended, before it is torn down.
func (r *runner) retireUntil(ctx context.Context, pod string, stopped bool, candidates ...manifest.File) error {
	o, err := r.look(ctx)
	if err != nil || !slices.ContainsFunc(o.Incarnations(pod), func(p watch.Pod) bool { return p.Live || p.Lingering }) {
		return err
	}
	labels := watch.InterimLabels()
	old, onDisk := r.onDisk(candidates[0].Name())
	turn := max(0, slices.Index(labels, onDisk))
	// After that many, going ahead costs only the kubelet's requeue.
	for range 3 {
		label := labels[turn%len(labels)]
		interim, from, ok := interimFor(label, candidates...)
		if !ok {
			return nil
		}
		if old.Pod == nil {
			old = from
		}
		if err := r.write(interim); err != nil {
			return err
		}
		state, err := r.awaitDeparture(ctx, departure{pod: pod, label: label, old: old, stopped: stopped})
		if state != watch.Replaced {
			return err
		}
		turn++
	}
	return nil
}

// A departure is a pod that is expected to go.
type departure struct {
	pod, label string
	// old is the pod's manifest.
	old     manifest.File
	stopped bool
}

// awaitDeparture returns Gone or Replaced, or Waiting if the kubelet turns out to be stuck.
func (r *runner) awaitDeparture(ctx context.Context, d departure) (watch.State, error) {
	follower := watch.NewDeparture(d.pod, d.label)
	limit := gracePeriod(d.old) + r.opts.Timeout
	drain, stall := r.newDrain(d.old), newStallCheck(d.old, 10*time.Second)
	r.events.activityf("stopping %s", nameOf(d.old))
	for start := time.Now(); ; r.node.Wait(ctx, 25*time.Millisecond) {
		o, err := r.observe(ctx, drain.probed()...)
		if err != nil {
			return watch.Waiting, err
		}
		verdict := follower.Observe(o)
		leaving := runningIn(o, d.pod, func(p watch.Pod, _ watch.Container) bool { return d.label == "" || p.Interim != d.label })
		idle := o.Err == "" && len(runningIn(o, d.pod, anyContainer)) == 0
		switch {
		case verdict.State != watch.Waiting:
			return verdict.State, nil
		case d.stopped && idle:
			return watch.Gone, nil
		case r.stalled(ctx, stall):
			return watch.Waiting, nil
		case time.Since(start) > limit:
			return watch.Waiting, fmt.Errorf("%w after %s waiting for the old pod to go; last seen: %s", errTimedOut, limit, verdict.Reason)
		case idle:
			r.events.activityf("waiting for the kubelet to clear the old pod away")
		}
		r.tend(ctx, drain, leaving)
		if time.Since(start) > 5*time.Second {
			r.node.Wait(ctx, 200*time.Millisecond) // it is taking its grace period
		}
	}
}

// awaitRemoval waits until a pod whose manifest has gone runs nothing.
func (r *runner) awaitRemoval(ctx context.Context, pod string, old manifest.File) error {
	state, err := r.awaitDeparture(ctx, departure{pod: pod, old: old})
	if err != nil || state == watch.Gone {
		return err
	}
	return r.unstick(ctx, old, anyContainer)
}

// dropBackOff removes the containers of a pod that has gone. The same manifest gives the
// same UID, and the kubelet would take them for crashes and back off for up to 5 minutes.
func (r *runner) dropBackOff(ctx context.Context, o watch.Observation, pod string) {
	for _, p := range o.Incarnations(pod) {
		for _, c := range p.Containers {
			if c.Exited && !p.Live {
				_ = r.node.Remove(ctx, c.ID) // the kubelet may be doing the same
			}
		}
	}
}

func anyContainer(watch.Pod, watch.Container) bool { return true }

func runningIn(o watch.Observation, pod string, keep func(watch.Pod, watch.Container) bool) []watch.Container {
	var running []watch.Container
	for _, p := range o.Incarnations(pod) {
		for _, c := range p.Containers {
			if c.Running && keep(p, c) {
				running = append(running, c)
			}
		}
	}
	return running
}
