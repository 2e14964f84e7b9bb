package steps

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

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
	if !elected || r.To.Pod == nil || !s.freeLease(ctx, r.To) || changesElection(s.state) {
		return nil
	}
	return func(ctx context.Context) error {
		_, err := s.API.AwaitLeader(ctx, component)
		return err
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
	leader, err := f.API.Leader(ctx, file.Component())
	if err != nil {
		return false
	}
	hostname, _ := os.Hostname()
	ours := leader.Node == f.NodeName || f.Record.OnlyAPIServer && leader.Node == strings.ToLower(hostname)
	if leader.Identity != "" && ours && leader.Renewed.Before(runningSince) {
		slog.Debug("freeing the lease of a leader that has stopped", "component", file.Component(),
			"holder", leader.Identity)
		_, _ = f.API.ExpireLeader(ctx, file.Component(), leader) // otherwise it runs out by itself
	}
	return true
}

// changesElection reports whether a step moves or drops the lease by which a leader is known.
func changesElection(state *model.StepState) bool {
	flags := []string{"leader-elect", "leader-elect-resource-name", "leader-elect-resource-namespace", "config"}
	return state.Before.Pod != nil && slices.ContainsFunc(flags, func(flag string) bool {
		before, _ := state.Before.Flag(flag)
		after, _ := state.After.Flag(flag)
		return before != after
	})
}

// ClusterProof returns the check that the API takes a write and that both leaders renew their leases.
// It returns nil if the run cannot expect that.
func (f *Factory) ClusterProof(ctx context.Context) func(context.Context) error {
	steps, files := f.Record.Steps, f.manifests()
	if f.API == nil || slices.ContainsFunc(steps, changesElection) {
		return nil
	}
	for _, component := range []manifest.Component{manifest.APIServer, manifest.ControllerManager, manifest.Scheduler} {
		file, ok := files.Component(component)
		changed := slices.ContainsFunc(steps, func(s *model.StepState) bool { return s.File == file.Name() && s.Begun() })
		if !ok || !changed && !slices.Contains(f.Record.Watched, file.Name()) {
			return nil // the plan has warned that it is down
		}
	}
	// Either leader may have exited while the API server was away, and left its lease behind.
	if slices.ContainsFunc(steps, func(s *model.StepState) bool { return s.Result == model.Done && s.InterruptsAPI() }) {
		for _, component := range []manifest.Component{manifest.ControllerManager, manifest.Scheduler} {
			file, _ := files.Component(component)
			f.freeLease(ctx, file)
		}
	}
	return func(ctx context.Context) error {
		_, err := f.API.Prove(ctx)
		if err == nil {
			return nil
		}
		component := manifest.APIServer
		if proofErr, ok := errors.AsType[*cluster.ProofError](err); ok {
			component = proofErr.Component
		}
		file, _ := files.Component(component)
		return &model.Failure{File: file.Name(), Pod: staticpod.PodName(file), Reason: err.Error()}
	}
}
