package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/internal/retry"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
)

// An addonStep changes the objects of CoreDNS or kube-proxy, and waits for the rollout.
type addonStep struct {
	*Factory
	state *model.StepState
}

// rolloutStableTime is how long a rollout must stay complete. kube-proxy has no probe, so it is available until it exits.
const rolloutStableTime = 5 * time.Second

func (s *addonStep) Traits() engine.Traits         { return engine.Traits{SettleFirst: true} }
func (s *addonStep) Prepare(context.Context) error { return nil }

func (s *addonStep) Check(context.Context) error {
	if s.API == nil {
		return errNoCluster
	}
	return nil
}

func (s *addonStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Starting); err != nil {
		return err
	}
	return s.change(ctx, model.ObjectChanges(s.state.Files))
}

func (s *addonStep) Verify(ctx context.Context) error { return s.awaitRollout(ctx, s.state.To) }

func (s *addonStep) Undo(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.UndoStarting); err != nil {
		return err
	}
	if err := s.change(ctx, model.ObjectChanges(model.Reversed(s.state.Files))); err != nil {
		return s.leftBroken(err)
	}
	return s.leftBroken(s.awaitRollout(ctx, s.state.From))
}

func (s *addonStep) leftBroken(err error) error {
	if err == nil || model.Is[*model.ResumableError](err) {
		return err
	}
	return &model.IrreversibleError{Reason: err.Error(), Hint: fmt.Sprintf("see `kubectl -n kube-system get pods -o wide`; "+
		"the objects of %s from before the run are in %s", s.state.Component, s.Record.Dir)}
}

func (s *addonStep) change(ctx context.Context, changes []kubeadm.ObjectChange) error {
	for _, change := range changes {
		err := retry.For(ctx, s.Options.Timeout, func(ctx context.Context) error {
			err := s.API.ChangeObject(ctx, change)
			if err != nil && !model.Is[*cluster.UnreachableError](err) {
				return retry.Final(err)
			}
			return err
		})
		if model.Is[*cluster.UnreachableError](err) {
			return &model.ResumableError{Err: err}
		} else if err != nil {
			return &model.Failure{Reason: err.Error()}
		}
	}
	return nil
}

// awaitRollout gives each further pod --timeout, since a large cluster takes long.
func (s *addonStep) awaitRollout(ctx context.Context, image string) error {
	addon := kubeadm.Addon(s.state.Component)
	if !s.state.WasUp && slices.Contains(s.Options.Skip, model.RuleAddonUnavailable) {
		s.Progress.Noticef("the rollout of %s is not waited for, because of --skip-check %s", addon, model.RuleAddonUnavailable)
		return nil
	}
	var updated int
	var completeSince time.Time
	progressed, listed := time.Now(), time.Now()
	return retry.Until(ctx, func(ctx context.Context) error {
		r, err := s.API.Rollout(ctx, addon)
		if err == nil && r.Updated > updated {
			updated, progressed = r.Updated, time.Now()
		}
		if err != nil || !r.Complete {
			completeSince = time.Time{}
		} else if completeSince.IsZero() {
			completeSince = time.Now()
		}
		late := time.Since(progressed) > s.Options.Timeout
		switch {
		case err != nil && late:
			return retry.Final(model.Resumablef("the rollout of %s cannot be read: %w", addon, err))
		case err != nil:
			return err
		case string(r.Image) != image:
			return retry.Final(&model.Failure{Reason: "someone else has changed its image to " + string(r.Image)})
		case r.Complete && (r.Wanted == 0 || time.Since(completeSince) > rolloutStableTime):
			return nil
		case !r.Complete && late:
			return retry.Final(&model.Failure{Reason: fmt.Sprintf("its rollout has not moved for %s: %s", s.Options.Timeout, r)})
		case !r.Complete && !s.state.Undoing() && time.Since(listed) > 2*time.Second: // a large cluster has thousands of pods
			listed = time.Now()
			if why, _ := s.API.FailingPod(ctx, r); why != "" { // otherwise the timeout decides
				return retry.Final(&model.Failure{Reason: why})
			}
		}
		s.Progress.Activityf("waiting for the rollout of %s: %s", addon, r)
		return errors.New(r.String())
	})
}
