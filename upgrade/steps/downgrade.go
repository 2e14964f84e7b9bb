package steps

import (
	"context"
	"fmt"

	"kubestep/cluster/etcd"
	"kubestep/internal/retry"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
)

// A downgradeStep enables or cancels etcd's downgrade. It changes the whole cluster's state, and stops no pod.
type downgradeStep struct{ pod *podStep }

var errDowngradeHasNoUndo = &model.IrreversibleError{
	Reason: "this step only enables or cancels etcd's downgrade, and kubestep does not reverse that automatically", Hint: "`kubestep status` shows the state of etcd's downgrade, and how to end it",
}

func (s *downgradeStep) enables() bool { return s.pod.state.Action == model.ActionEnableDowngrade }

// Traits has the pods settle before a commit closes the way back.
func (s *downgradeStep) Traits() engine.Traits {
	return engine.Traits{SettleFirst: !s.enables(), Irreversible: errDowngradeHasNoUndo}
}

func (s *downgradeStep) Check(ctx context.Context) error {
	access, err := etcd.Find(s.pod.manifests())
	if err != nil || !s.enables() {
		return err
	}
	return retry.For(ctx, peerTimeout, func(context.Context) error {
		// The timeout ends the attempts, and must not cut one short.
		members, _ := s.pod.Outside.Etcd.Inspect(ctx, access)
		return model.FirstError(etcd.CheckDowngrade(members, s.pod.state.Version), nil)
	})
}

func (s *downgradeStep) Prepare(ctx context.Context) error {
	if s.pod.state.Begun() {
		return nil // the snapshot is from before etcd was asked
	}
	return s.pod.takeSnapshot(ctx)
}

func (s *downgradeStep) Apply(ctx context.Context) error {
	access, err := etcd.Find(s.pod.manifests())
	if err == nil {
		err = s.pod.Pods.Recorder.Advance(s.pod.state, model.Starting)
	}
	if err != nil {
		return &model.ResumableError{Err: err}
	}
	s.pod.Progress.Activityf("waiting for etcd's cluster version to be %s", s.pod.state.Version.Series())
	err = retry.For(ctx, s.pod.Options.Timeout, func(ctx context.Context) error {
		if s.enables() {
			return s.pod.Outside.Etcd.EnableDowngrade(ctx, access, s.pod.state.Version)
		}
		return s.pod.Outside.Etcd.CancelDowngrade(ctx, access)
	})
	if err != nil {
		return &model.ResumableError{Err: fmt.Errorf("timed out after %s: %w; this step changed no pod", s.pod.Options.Timeout, err)}
	}
	return nil
}

func (s *downgradeStep) Verify(context.Context) error { return nil }
func (s *downgradeStep) Undo(context.Context) error   { return errDowngradeHasNoUndo }
