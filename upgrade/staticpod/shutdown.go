package staticpod

import (
	"context"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// A shutdownTimer times one API server's shutdown, from when it is seen to have begun.
type shutdownTimer struct {
	file      manifest.File
	timeout   time.Duration
	killEarly bool
	// byOperator says that --drain set the timeout.
	byOperator bool

	container string
	since     time.Time
}

func (p *Replacer) newShutdownTimer(file manifest.File) *shutdownTimer {
	timeout, killEarly := model.ShutdownTimeout(file, p.ShutdownTimeout)
	return &shutdownTimer{file: file, timeout: timeout, killEarly: killEarly, byOperator: p.ShutdownTimeout != nil}
}

// timerForStop is newShutdownTimer for a pod that has not been told to stop yet, and so can still be asked about its requests.
func (p *Replacer) timerForStop(ctx context.Context, file manifest.File) *shutdownTimer {
	t := p.newShutdownTimer(file)
	if model.HasIdleShutdown(file, p.ShutdownTimeout) && p.MayStopSooner(ctx, file) {
		t.timeout = model.IdleShutdownTimeout
	}
	return t
}

// probed asks for probes where a shutdown delay may keep the port open: they fail from SIGTERM on.
func (t *shutdownTimer) probed() []manifest.File {
	if t.killEarly && t.byOperator {
		return []manifest.File{t.file}
	}
	return nil
}

// killAfterShutdownTimeout kills the API server among a pod's terminating containers once its time is up.
// It returns how soon it should be called again.
func (p *Replacer) killAfterShutdownTimeout(
	ctx context.Context, t *shutdownTimer, terminating []watch.Container,
) time.Duration {
	// No event says that a port has closed, and every moment until that is seen adds to the outage.
	const portInterval = 25 * time.Millisecond

	i := slices.IndexFunc(terminating, func(c watch.Container) bool { return c.Name == t.file.Container().Name })
	if !t.killEarly || i < 0 {
		return backstop
	}
	server := terminating[i]
	if server.ID != t.container {
		t.container, t.since = server.ID, time.Time{}
	}
	// A server that is only starting looks the same, until it serves.
	shuttingDown := t.byOperator && server.ProbeErr != "" || p.Node.RefusesConnections(ctx, t.file)
	if !shuttingDown {
		t.since = time.Time{}
		return portInterval
	}
	if t.since.IsZero() {
		t.since = time.Now()
		p.Progress.Activityf("the old API server is shutting down, and is killed after %s", t.timeout)
	}
	if remaining := t.timeout - time.Since(t.since); remaining > 0 {
		return min(remaining, ProbeInterval)
	}
	_ = p.Node.Stop(ctx, server.ID, 0) // the next call tries again, and so does the kubelet
	return portInterval
}
