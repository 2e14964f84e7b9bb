package steps

import (
	"context"
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// A podStep adds, replaces, restarts or removes a static pod.
type podStep struct {
	*Factory
	state *model.StepState
}

func (s *podStep) Traits() engine.Traits {
	traits := engine.Traits{Manifest: s.state.File, Writes: s.writtenFiles(), Irreversible: s.irreversible()}
	switch component := s.state.Component; {
	case component.IsKubernetes() && max(s.state.Minors(), s.state.ImageMinors()) > 0:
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

const fixByEditHint = "run `kubestep doctor` to see why the pod is down, and `kubestep edit` to fix its manifest"

var errRestartHasNoUndo = &model.IrreversibleError{
	Reason: "a restart changes no manifest, and no file is known to have changed",
	Hint: "run `kubestep doctor` to see why the pod is down; fix the cause, such as a file that the pod reads, " +
		"and run the same command again",
}

func (s *podStep) irreversible() *model.IrreversibleError {
	state := s.state
	_, onDisk := s.manifests().Named(state.File)
	switch {
	case s.onlyRestarts() && state.Result == model.Done:
		return errRestartHasNoUndo
	case state.Before.Data == nil && onDisk && state.Component.IsControlPlane():
		return &model.IrreversibleError{Reason: "that would delete the only manifest of " + string(state.Component),
			Hint: fixByEditHint}
	}
	return nil
}

// onlyRestarts reports whether the step has neither a manifest nor another file to put back.
func (s *podStep) onlyRestarts() bool {
	return s.state.Action == model.ActionRestart &&
		!slices.ContainsFunc(s.state.Files, func(c model.FileChange) bool { return c.Before != nil })
}

func (s *podStep) Check(context.Context) error { return s.checkFiles() }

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
	r, state := s.forward(), s.state
	// Another node can take over as soon as the old process has exited, which is seconds before its pod has gone.
	handsOver := state.Component == manifest.ControllerManager && state.WasUp && !s.Record.OnlyAPIServer && !state.KeepsLease
	if handsOver && !s.Pods.InPlace(r) {
		if err := s.Pods.Begin(r); err != nil {
			return err
		}
		if err := s.pauseClients(ctx, r, []string{state.File}); err != nil {
			return err
		}
	}
	return s.Pods.Replace(ctx, r)
}

func (s *podStep) Verify(ctx context.Context) error { return s.verify(ctx, staticpod.Forward(s.state)) }

func (s *podStep) Undo(ctx context.Context) error {
	if err := s.checkUndo(); err != nil {
		return err
	}
	back := s.backward()
	if err := s.Pods.Replace(ctx, back); err != nil {
		return err
	}
	return s.afterUndo(s.verify(ctx, back))
}

func (s *podStep) verify(ctx context.Context, r staticpod.Replacement) error {
	checks := staticpod.Checks{OnceHealthy: s.leaderCheck(ctx, r)}
	if s.state.Component == manifest.APIServer && s.API != nil {
		// Its address may have changed. If the kubeconfig no longer loads, the credentials in use stay.
		_ = s.API.Reload(cluster.ServerURL(s.manifests()))
		checks = s.apiServerChecks(r.To)
	}
	return s.Pods.Verify(ctx, r, checks)
}

// checkUndo refuses an undo that would change nothing, or would break the version skew policy on this node.
func (s *podStep) checkUndo() error {
	state := s.state
	if s.onlyRestarts() && state.Wrote && state.Error != "" && s.Pods.Dir.Equals(state.After) {
		return errRestartHasNoUndo
	}
	if !state.Component.IsKubernetes() || !state.ChangesMinor() {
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
