package steps

import (
	"context"
	"errors"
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
	if s.state.Action == model.ActionUncordon {
		return engine.Traits{SettleFirst: true}
	}
	// Naming the kubelet's file has the drain undone whenever the kubelet's step is.
	return engine.Traits{Writes: []string{s.Record.StepFor(model.ActionKubelet).Kubelet.Path}, UndoneWithRun: true}
}

func (s *drainStep) Check(context.Context) error {
	if s.API == nil {
		return errors.New("the cluster cannot be reached")
	}
	return nil
}

func (s *drainStep) Prepare(context.Context) error { return nil }
func (s *drainStep) Verify(context.Context) error  { return nil }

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
		return model.Resumablef("the cluster cannot be reached; on a worker, pass --kubeconfig")
	}
	err := retry.For(ctx, peerTimeout, func(ctx context.Context) error { return s.API.SetCordoned(ctx, s.NodeName, cordoned) })
	if err != nil {
		return &model.ResumableError{Err: fmt.Errorf("the Node %s cannot be changed: %w", s.NodeName, err)}
	}
	return nil
}
