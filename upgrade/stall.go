package upgrade

import (
	"context"
	"fmt"
	"time"

	"kubestep/manifest"
	"kubestep/watch"
)

// A stallCheck finds out that the kubelet is waiting for its first sync. Until it
// has reached an API server it stops no pod, and so starts no successor: when the
// API server is the pod to be replaced, it waits for ever.
type stallCheck struct {
	next    time.Time
	strikes int
}

// stalled asks twice, since a kubelet that has just started is not stuck.
func (r *runner) stalled(ctx context.Context, s *stallCheck) bool {
	const interval = 5 * time.Second
	if now := time.Now(); s.next.IsZero() {
		s.next = now.Add(interval)
	} else if now.After(s.next) {
		s.next, s.strikes = now.Add(interval), s.strikes+1
		if !r.node.AwaitingSync(ctx) {
			s.strikes = 0
		}
		r.stuck = s.strikes >= 2
	}
	return r.stuck
}

// unstick restarts a stalled kubelet, which makes it forget the old pod, and stops that pod's containers for it.
func (r *runner) unstick(ctx context.Context, file manifest.File, old func(watch.Pod, watch.Container) bool) error {
	r.stuck = false
	r.events.noticef("the kubelet has reached no API server since it started, and until it does it replaces no pod; restarting it")
	if err := r.node.RestartKubelet(ctx); err != nil {
		return err
	}
	o, err := r.look(ctx)
	if err != nil {
		return err
	}
	grace := gracePeriod(file)
	if drain, cut := r.drainTime(file); cut {
		grace = drain
	}
	for _, container := range runningIn(o, file.PodID(), old) {
		if err := r.node.Stop(ctx, container.ID, grace); err != nil {
			return fmt.Errorf("stopping the old container: %w", err)
		}
	}
	return nil
}
