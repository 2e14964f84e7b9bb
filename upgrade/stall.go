package upgrade

import (
	"context"
	"fmt"
	"time"

	"kubestep/manifest"
	"kubestep/watch"
)

// A stallCheck finds out that the kubelet is waiting for its first sync. Until it has
// listed pods from an API server it stops no pod, and so starts no successor: when the
// API server is the pod to be replaced, it waits for ever.
type stallCheck struct {
	file manifest.File
	// quiet is longer than a working kubelet leaves the pod with nothing running.
	quiet time.Duration

	start, lastRan, nextAsk time.Time
	strikes                 int
}

func newStallCheck(file manifest.File, quiet time.Duration) *stallCheck {
	now := time.Now()
	return &stallCheck{file: file, quiet: quiet, start: now, lastRan: now, nextAsk: now.Add(stallInterval)}
}

const stallInterval = 5 * time.Second

// stalled asks the journal twice, since a kubelet that has just started is not stuck.
// The journal does not show one that lost the API server between reaching it and listing
// pods. That shows as nothing happening, while no API server runs that could change it.
func (r *runner) stalled(ctx context.Context, s *stallCheck) bool {
	now := time.Now()
	if now.After(s.nextAsk) {
		s.nextAsk, s.strikes = now.Add(stallInterval), s.strikes+1
		if !r.node.AwaitingSync(ctx) {
			s.strikes = 0
		}
	}
	if r.seen.Err != "" || len(runningIn(r.seen, s.file.PodID(), anyContainer)) > 0 {
		s.lastRan = now
	}
	apiServer, ok := r.files.component(manifest.APIServer)
	overdue := now.Sub(s.lastRan) > s.quiet || now.Sub(s.start) > gracePeriod(s.file)+s.quiet
	noServer := ok && r.seen.Err == "" && len(runningIn(r.seen, apiServer.PodID(), anyContainer)) == 0
	r.stuck = r.stuck || s.strikes >= 2 || overdue && noServer && r.node.KubeletDown(ctx) == ""
	return r.stuck
}

// unstick restarts a stalled kubelet, which makes it forget the old pod, and stops that pod's containers for it.
func (r *runner) unstick(ctx context.Context, file manifest.File, old func(watch.Pod, watch.Container) bool) error {
	r.stuck = false
	r.events.noticef("the kubelet has not synced with an API server since it started, and until it does it replaces no pod; restarting it")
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
