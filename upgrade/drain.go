package upgrade

import (
	"context"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/watch"
)

// defaultDrain is what upstream's --shutdown-send-retry-after allows requests in flight.
const defaultDrain = 2 * time.Second

func gracePeriod(file manifest.File) time.Duration {
	if file.Pod != nil && file.Pod.Spec.TerminationGracePeriodSeconds != nil {
		return time.Duration(*file.Pod.Spec.TerminationGracePeriodSeconds) * time.Second
	}
	return 30 * time.Second
}

// drainTime says whether a terminating pod may be killed early, and after how long.
// Only an API server may: with watches open it refuses new connections at once
// and then lingers for its whole grace period, which is all outage if it is alone.
func drainTime(file manifest.File, alone bool, override *time.Duration) (drain time.Duration, cut bool) {
	switch {
	case file.Component() != manifest.APIServer:
		return 0, false
	case override != nil:
		return *override, true
	}
	command := argv.Resolve(file.Container())
	tuned := slices.ContainsFunc(command.Args, func(w argv.Word) bool {
		return strings.HasPrefix(w.Text, "--shutdown-") || strings.HasPrefix(w.Text, "--shutdown_")
	})
	// A log is written before each response unless it is batched, and a webhook is batched unless it is told to block.
	logMode, _ := file.Flag("audit-log-mode")
	webhook, _ := file.Flag("audit-webhook-config-file")
	webhookMode, _ := file.Flag("audit-webhook-mode")
	buffersAudit := logMode == "batch" || webhook != "" && !strings.HasPrefix(webhookMode, "blocking")
	return defaultDrain, alone && command.Opaque == "" && !tuned && !buffersAudit
}

func (r *runner) drainTime(file manifest.File) (time.Duration, bool) {
	return drainTime(file, r.Alone && r.unsteer == nil && file.Name() != standInLink, r.opts.Drain)
}

// A drain times one API server's shutdown, from when it is seen to have begun.
type drain struct {
	file     manifest.File
	limit    time.Duration
	cut      bool
	explicit bool

	container string
	since     time.Time
}

func (r *runner) newDrain(file manifest.File) *drain {
	limit, cut := r.drainTime(file)
	return &drain{file: file, limit: limit, cut: cut, explicit: r.opts.Drain != nil}
}

// probed asks for probes where a shutdown delay may keep the port open: they fail from SIGTERM on.
func (d *drain) probed() []manifest.File {
	if d.cut && d.explicit {
		return []manifest.File{d.file}
	}
	return nil
}

// tend kills the API server among a pod's leaving containers once its time is up.
func (r *runner) tend(ctx context.Context, d *drain, leaving []watch.Container) {
	i := slices.IndexFunc(leaving, func(c watch.Container) bool { return c.Name == d.file.Container().Name })
	if !d.cut || i < 0 {
		return
	}
	server := leaving[i]
	if server.ID != d.container {
		d.container, d.since = server.ID, time.Time{}
	}
	// A server that is only starting looks the same, until it serves.
	switch shuttingDown := d.explicit && server.ProbeErr != "" || r.node.Refusing(ctx, d.file); {
	case !shuttingDown:
		d.since = time.Time{}
	case d.since.IsZero():
		d.since = time.Now()
		r.events.activityf("draining the old API server for %s", d.limit)
	case time.Since(d.since) >= d.limit:
		_ = r.node.Stop(ctx, server.ID, 0) // the next look tries again, and so does the kubelet
	}
}
