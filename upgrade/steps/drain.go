package steps

import (
	"context"
	"fmt"

	"kubestep/internal/retry"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
)

// A drainStep cordons and drains the node before the kubelet's restart, or uncordons it afterwards.
type drainStep struct {
	*Factory
	state *model.StepState
}

func (s *drainStep) Traits() engine.Traits {
	// Naming the kubelet's file has this step undone whenever the kubelet's step is.
	return engine.Traits{Writes: []string{s.Record.StepFor(model.ActionKubelet).Kubelet.Path}, UndoneWithRun: true,
		SettleFirst: s.state.Action == model.ActionUncordon}
}

func (s *drainStep) Check(context.Context) error {
	if s.API == nil {
		return errNoCluster
	}
	return nil
}

// Prepare keeps the running kubelet first, since a drain can take minutes.
func (s *drainStep) Prepare(context.Context) error {
	if s.state.Action == model.ActionUncordon {
		return nil
	}
	return (&kubeletStep{&podStep{s.Factory, s.Record.StepFor(model.ActionKubelet)}}).keepRunningKubelet()
}

func (s *drainStep) Verify(context.Context) error { return nil }

func (s *drainStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Starting); err != nil {
		return err
	}
	drains := s.state.Action == model.ActionDrain
	if err := s.setCordoned(ctx, drains); err != nil || !drains {
		return err
	}
	s.Progress.Activityf("evicting the node's pods")
	drain := s.state.Drain
	drain.Kubeconfig, drain.Node = s.Options.Kubeconfig, s.NodeName
	if err := s.Outside.Drainer.Evict(ctx, drain, s.Options.Timeout); err != nil {
		return &model.Failure{Reason: err.Error(), Hint: "the kubelet has not been restarted; see `kubectl get poddisruptionbudgets -A`"}
	}
	return nil
}

func (s *drainStep) Undo(ctx context.Context) error {
	if s.state.Action == model.ActionUncordon {
		return s.setCordoned(ctx, true) // until the earlier kubelet is back
	}
	if s.Record.StepFor(model.ActionUncordon) == nil {
		return nil // it was cordoned before the run
	}
	if s.Record.StepFor(model.ActionKubelet).Result == model.Failed {
		return &model.IrreversibleError{Reason: "the node stays cordoned, since its kubelet does not work", Hint: kubeletDownHint +
			"; then run `kubectl uncordon " + s.NodeName + "`"}
	}
	return s.setCordoned(ctx, false)
}

func (s *drainStep) setCordoned(ctx context.Context, cordoned bool) error {
	if s.API == nil {
		return errNoCluster
	}
	err := retry.For(ctx, peerTimeout, func(ctx context.Context) error { return s.API.SetCordoned(ctx, s.NodeName, cordoned) })
	if err != nil {
		return &model.ResumableError{Err: fmt.Errorf("the Node %s cannot be changed, and may still be cordoned: %w", s.NodeName, err),
			Hint: "on a worker, pass an administrator's --kubeconfig"}
	}
	return nil
}
