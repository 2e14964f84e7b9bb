package steps

import (
	"context"
	"fmt"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// A podStep adds, replaces, restarts or removes a static pod.
type podStep struct {
	*Factory
	state *model.StepState
	// ranUnwatched says that the run was interrupted with the new manifest in place, long enough ago for the pod to
	// have served.
	ranUnwatched bool
}

func (f *Factory) newPodStep(state *model.StepState) *podStep {
	inPlace := f.Pods.InPlace(staticpod.Forward(state))
	return &podStep{Factory: f, state: state, ranUnwatched: inPlace && time.Since(state.Since) > f.Options.Timeout}
}

func (s *podStep) Traits() engine.Traits {
	traits := engine.Traits{Manifest: s.state.File, Irreversible: s.irreversible()}
	switch component := s.state.Component; {
	case component == manifest.APIServer:
		// A leader that cannot renew its lease for 10 s exits, as it should. So may any other client.
		traits.DependsOn = s.namesOf(manifest.Etcd)
		traits.Disrupts = s.allExcept(append(traits.DependsOn, s.state.File))
	case component.IsKubernetes() && s.state.Minors() > 0:
		// A client may never be newer than its API server, so it goes back first.
		traits.DependsOn = s.namesOf(manifest.Etcd)
	case component != manifest.Etcd:
		traits.DependsOn = s.namesOf(manifest.Etcd, manifest.APIServer)
	}
	return traits
}

// allExcept returns the names of the node's other manifests.
func (s *podStep) allExcept(excluded []string) []string {
	var names []string
	for _, file := range s.manifests() {
		if !slices.Contains(excluded, file.Name()) {
			names = append(names, file.Name())
		}
	}
	return names
}

const fixByEditHint = "`kubestep doctor` says why the pod is down, and `kubestep edit` fixes its manifest"

var errRestartHasNoUndo = &model.IrreversibleError{
	Reason: "a restart changes no manifest",
	Hint: "`kubestep doctor` says why the pod is down; fix the cause, such as a file that the pod reads, " +
		"and run the same command again",
}

func (s *podStep) irreversible() *model.IrreversibleError {
	state := s.state
	file, onDisk := s.manifests().Named(state.File)
	done := state.Result == model.Done
	// A stand-in has been proved, and has served, before the real pod's manifest is written.
	hasServed := done || s.ranUnwatched || state.StandIn && model.SameContent(file, state.After)
	switch {
	case state.Action == model.ActionRestart && done:
		return errRestartHasNoUndo
	case state.Before.Data == nil && onDisk && state.Component.IsControlPlane():
		return &model.IrreversibleError{Reason: "that would delete the only manifest of " + string(state.Component),
			Hint: fixByEditHint}
	case state.Component == manifest.APIServer && state.Minors() != 0 && hasServed:
		return &model.IrreversibleError{
			Reason: "it may have stored objects at its new minor",
			Hint:   fixByEditHint + "; to go back a minor, run `kubestep rollback --allow-minor-downgrade`",
		}
	}
	return nil
}

// Check refuses to stop an API server that is serving while another node's is down.
func (s *podStep) Check(ctx context.Context) error {
	state := s.state
	if state.Component != manifest.APIServer || s.Record.OnlyAPIServer || s.Pods.InPlace(staticpod.Forward(state)) {
		return nil
	}
	if s.API == nil || slices.Contains(s.Options.Skip, cluster.RuleUnreachable) {
		return nil // the plan was refused for that, unless it is a repair or the operator skipped the check
	}
	return retry.For(ctx, peerTimeout, func(context.Context) error {
		// The timeout ends the attempts, and must not cut one short.
		if !s.Pods.Serves(ctx, state.Before) {
			return nil
		}
		inventory, err := s.API.Inventory(ctx)
		if err != nil {
			return fmt.Errorf("the other nodes' API servers cannot be checked: %w", err)
		}
		return model.FirstError(inventory.PeerFindings(s.NodeName), s.Options.Skip)
	})
}

// peerTimeout is how long the other nodes get to become healthy once a run has begun, as after an election.
const peerTimeout = 30 * time.Second

func (s *podStep) Prepare(ctx context.Context) error {
	if s.Pods.InPlace(staticpod.Forward(s.state)) {
		return nil
	}
	// The kubelet's garbage collection takes images that have never been used first.
	for _, image := range s.state.After.Images() {
		if _, err := StageImage(ctx, s.Node, s.Progress, image,
			!slices.Contains(s.Options.Skip, model.RuleImagePull)); err != nil {
			return fmt.Errorf("%s is no longer on the node, and cannot be pulled: %w", image, err)
		}
	}
	return s.takeSnapshot(ctx)
}

func (s *podStep) Apply(ctx context.Context) error {
	return s.Pods.Replace(ctx, staticpod.Forward(s.state))
}

func (s *podStep) Verify(ctx context.Context) error { return s.verify(ctx, staticpod.Forward(s.state)) }

func (s *podStep) Undo(ctx context.Context) error {
	if err := s.checkUndo(); err != nil {
		return err
	}
	back := staticpod.Backward(s.state)
	if err := s.Pods.Replace(ctx, back); err != nil {
		return err
	}
	return s.verify(ctx, back)
}

func (s *podStep) verify(ctx context.Context, r staticpod.Replacement) error {
	return s.Pods.Verify(ctx, r, s.leaderCheck(ctx, r))
}

// checkUndo refuses an undo that would change nothing, or would break the version skew policy on this node.
func (s *podStep) checkUndo() error {
	state := s.state
	if state.Action == model.ActionRestart && state.Wrote && state.Error != "" && s.Pods.Dir.Equals(state.After) {
		return errRestartHasNoUndo
	}
	if !state.Component.IsKubernetes() || state.Minors() == 0 {
		return nil
	}
	node := skew.Cluster{Members: cluster.Members(s.NodeName, s.manifests())}
	back := skew.Move{Node: s.NodeName, Component: state.Component, To: state.Before.Version(),
		Emulated: new(state.Before.EmulatedVersion())}
	if violations := node.Walk(back); len(violations) > 0 {
		return &model.IrreversibleError{Reason: violations[0].Finding.Message, Hint: fixByEditHint}
	}
	return nil
}

// StageImage reports whether an image is on the node, after pulling it if it is not and pull is set.
func StageImage(
	ctx context.Context, node Node, progress *model.Progress, image manifest.Image, pull bool,
) (present bool, err error) {
	id, err := node.ImageID(ctx, image)
	if id != "" || err != nil || !pull {
		return id != "", err
	}
	progress.Activityf("pulling %s", image)
	err = node.Pull(ctx, image)
	return err == nil, err
}
