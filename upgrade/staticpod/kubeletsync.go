package staticpod

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// A kubeletSyncCheck finds out that the kubelet is waiting for its first sync. Until it has
// listed pods from an API server it stops no pod, and so starts no successor. When the
// API server is the pod to be replaced, it waits for ever.
type kubeletSyncCheck struct {
	file manifest.File
	// longestGap is longer than a working kubelet leaves the pod with nothing running.
	longestGap time.Duration

	start, lastRunning, nextJournalCheck time.Time
	consecutiveHits                      int
}

const journalCheckInterval = 5 * time.Second

func newKubeletSyncCheck(file manifest.File, longestGap time.Duration) *kubeletSyncCheck {
	now := time.Now()
	return &kubeletSyncCheck{file: file, longestGap: longestGap, start: now, lastRunning: now,
		nextJournalCheck: now.Add(journalCheckInterval)}
}

// checkKubeletSync reports whether the kubelet is unsynced, going by the latest observation.
//
// The journal must say so twice, since a kubelet that has just started syncs soon. It does not show a
// kubelet that lost the API server between reaching it and listing pods. That shows as nothing
// happening to the pod, while no API server runs.
func (p *Replacer) checkKubeletSync(ctx context.Context, c *kubeletSyncCheck) bool {
	now, o := time.Now(), p.last
	if now.After(c.nextJournalCheck) {
		c.nextJournalCheck = now.Add(journalCheckInterval)
		c.consecutiveHits++
		if !p.Node.AwaitingSync(ctx) {
			c.consecutiveHits = 0
		}
	}
	if o.Err != "" || len(running(o, c.file.PodID(), anyContainer)) > 0 {
		c.lastRunning = now
	}
	overdue := now.Sub(c.lastRunning) > c.longestGap || now.Sub(c.start) > model.GracePeriod(c.file)+c.longestGap
	apiServer, ok := p.Dir.Expected.Component(manifest.APIServer)
	noAPIServer := ok && o.Err == "" && len(running(o, apiServer.PodID(), anyContainer)) == 0
	if c.consecutiveHits >= 2 || overdue && noAPIServer && p.Node.KubeletDown(ctx) == "" {
		p.kubeletUnsynced = true
	}
	return p.kubeletUnsynced
}

var errKubeletNotRestarted = errors.New("the kubelet could not be restarted")

// restartUnsyncedKubelet makes the kubelet forget the old pod, and stops that pod's containers for it.
func (p *Replacer) restartUnsyncedKubelet(ctx context.Context, r Replacement, old containerFilter) error {
	p.kubeletUnsynced = false
	p.Progress.Noticef("the kubelet has not synced with an API server since it started, " +
		"and until it does it replaces no pod; restarting it")
	if err := p.Node.RestartKubelet(ctx); err != nil {
		return fmt.Errorf("%w: %w", errKubeletNotRestarted, err)
	}
	return p.stopContainers(ctx, r, old)
}
