package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"kubestep/cluster/kubeadm"
	"kubestep/internal/retry"
	"kubestep/manifest/mask"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
)

// A kubeadmStep updates kubeadm-config or finishes an upgrade. It changes no manifest.
type kubeadmStep struct {
	*Factory
	state *model.StepState
}

var errKubeadmHasNoUndo = &model.IrreversibleError{
	Reason: "kubestep cannot undo what kubeadm has done, or a change to kubeadm-config; no manifest was changed",
	Hint:   "the earlier steps stay; fix the cause and run the same command again",
}

// Traits has the pods settle first, since what kubeadm does and records cannot be undone with them.
func (s *kubeadmStep) Traits() engine.Traits {
	return engine.Traits{SettleFirst: true, Irreversible: errKubeadmHasNoUndo}
}

func (s *kubeadmStep) Check(context.Context) error {
	if s.API == nil {
		return errNoCluster
	}
	return nil
}

func (s *kubeadmStep) Prepare(context.Context) error { return nil }
func (s *kubeadmStep) Verify(context.Context) error  { return nil }
func (s *kubeadmStep) Undo(context.Context) error    { return errKubeadmHasNoUndo }

func (s *kubeadmStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Starting); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Options.Timeout)
	defer cancel()
	output, err := s.run(ctx)
	if err == nil {
		return nil
	}
	failure := &model.Failure{Reason: err.Error()}
	if command, ok := errors.AsType[*kubeadm.CommandError](err); ok {
		failure.Reason, output = fmt.Sprintf("%s: %v", strings.Join(command.Argv, " "), command.Err), command.Output
	}
	if text := strings.TrimSpace(output); text != "" {
		failure.Log = mask.For(s.manifests()...).Lines(strings.Split(text, "\n"))
	}
	return failure
}

func (s *kubeadmStep) run(ctx context.Context) (output string, err error) {
	state := s.state
	if state.Action == model.ActionKubeadmConfig {
		return "", retry.Until(ctx, func(ctx context.Context) error {
			_, err := s.API.SetConfig(ctx, state.Changes...)
			return err
		})
	}

	options := kubeadm.FinishOptions{Version: state.Version}
	err = retry.Until(ctx, func(ctx context.Context) error {
		if !s.manifests().HasControlPlane() {
			return nil
		}
		inventory, err := s.API.Inventory(ctx)
		if err == nil {
			options, err = s.API.FinishOptions(ctx, inventory, state.Version)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	options.Kubeconfig, options.Patches = s.Options.Kubeconfig, state.Patches
	before, change, err := s.keepKubeletFiles(ctx)
	if err != nil {
		return "", err
	}
	options.HandSet = change.HandSet
	s.Progress.Activityf("running kubeadm %s", state.Kubeadm.Version)
	output, err = s.API.Finish(ctx, s.NodeName, state.Kubeadm, options)
	for _, warning := range kubeadm.Warnings(output) {
		s.Progress.Noticef("kubeadm warns: %s", mask.For(s.manifests()...).Text(warning))
	}
	return output, cmp.Or(s.checkKubeletConfig(before, change), err)
}
