package steps

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// leaderCheck returns the check that a new pod's component has a leader, or nil if there is none to make.
// The controller manager needs it because it does not release its lease. The scheduler is left to
// ClusterProof, except after an undo, which that does not follow.
func (s *podStep) leaderCheck(ctx context.Context, r staticpod.Replacement) func(context.Context) error {
	component := s.state.Component
	elected := component == manifest.ControllerManager || component == manifest.Scheduler && r.Undo
	if !elected || r.To.Pod == nil {
		return nil
	}
	if s.state.KeepsLease && !r.Undo {
		s.awaitOpenPort(ctx, r.To)
	}
	if !s.freeLease(ctx, r.To) || r.Undo && s.OutsideCause(ctx) != nil {
		return nil
	}
	return func(ctx context.Context) error {
		_, err := s.API.AwaitLeader(ctx, cluster.ElectionOf(r.To))
		return err
	}
}

// awaitOpenPort returns just before a new pod first asks for its lease, which it does right after it has opened its
// port. Any standby may take the lease from a pod that is slow to start.
func (f *Factory) awaitOpenPort(ctx context.Context, file manifest.File) {
	const interval = 5 * time.Millisecond
	_ = wait.PollUntilContextTimeout(ctx, interval, model.LeaseKeptFor, true, func(ctx context.Context) (bool, error) {
		return !f.Node.RefusesConnections(ctx, file), nil
	})
}

// clients returns the manifests of the controller manager and the scheduler, if they worked before the run.
func (f *Factory) clients() []string {
	return slices.DeleteFunc(f.namesOf(manifest.ControllerManager, manifest.Scheduler),
		func(name string) bool { return !slices.Contains(f.Record.Watched, name) })
}

// pauseClients stops the pods, and frees their leases for the leaders that follow.
func (f *Factory) pauseClients(ctx context.Context, during staticpod.Replacement, names []string) error {
	for _, name := range names {
		file, _ := f.manifests().Named(name)
		if err := f.Pods.Pause(ctx, during, file, false); err != nil {
			return err
		}
		if !during.Undo { // the API server is down then
			f.freeLease(ctx, file)
		}
	}
	return nil
}

// FreeLease implements engine.StepFactory.
func (f *Factory) FreeLease(ctx context.Context, name string) {
	if file, _ := f.manifests().Named(name); slices.Contains(f.clients(), name) {
		f.freeLease(ctx, file)
	}
}

// freeLease spares a component's next leader the 15 s in which a dead one's lease
// runs out. It reports whether the lease could be read.
//
// The holder is dead if it is of this node and last renewed before every
// process that now runs here started. Both times come from this node's clock.
func (f *Factory) freeLease(ctx context.Context, file manifest.File) bool {
	runningSince, known := f.Pods.RunningSince(file.PodID())
	if f.API == nil || !known {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	election := cluster.ElectionOf(file)
	leader, err := f.API.Leader(ctx, election)
	if err != nil {
		return false
	}
	hostname, _ := os.Hostname()
	ours := leader.Node == f.NodeName || f.Record.OnlyAPIServer && leader.Node == strings.ToLower(hostname)
	if leader.Identity != "" && ours && leader.Renewed.Before(runningSince) {
		slog.Debug("freeing the lease of a leader that has stopped", "component", file.Component(),
			"holder", leader.Identity)
		_, _ = f.API.ExpireLeader(ctx, election, leader) // otherwise it runs out by itself
	}
	return true
}
