package upgrade

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
)

// freeLease spares a component's next leader the 15 s in which a dead one's lease
// runs out. It reports whether the lease could be read.
//
// The holder is dead if it is of this node and last renewed before every
// process that now runs here started. Both times come from this node's clock.
func (r *runner) freeLease(ctx context.Context, file manifest.File) bool {
	if r.api == nil || r.seen.Err != "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// A container that started after the runtime was asked is missing from the answer.
	aliveSince := r.asked
	for _, c := range r.seen.Containers(file.PodID()) {
		if c.Running && c.Started.Before(aliveSince) {
			aliveSince = c.Started
		}
	}
	leader, err := r.api.Leader(ctx, file.Component())
	if err != nil {
		return false
	}
	hostname, _ := os.Hostname()
	ours := leader.Node == r.nodeName || r.Alone && leader.Node == strings.ToLower(hostname)
	if leader.Identity != "" && ours && leader.Renewed.Before(aliveSince) {
		_, _ = r.api.ExpireLeader(ctx, file.Component(), leader) // otherwise it runs out by itself
	}
	return true
}

// changesElection reports whether a step moves or drops the lease by which a leader is known.
func (r *runner) changesElection(t *task) bool {
	before, after := t.before(r.ManifestsDir), t.after(r.ManifestsDir)
	return before.Pod != nil && slices.ContainsFunc([]string{"leader-elect", "leader-elect-resource-name", "leader-elect-resource-namespace", "config"}, func(flag string) bool {
		was, _ := before.Flag(flag)
		is, _ := after.Flag(flag)
		return was != is
	})
}

func (r *runner) awaitLeader(ctx context.Context) error {
	_, err := r.api.AwaitLeader(ctx, manifest.ControllerManager)
	return err
}
