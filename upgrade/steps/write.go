package steps

import (
	"context"

	"kubestep/manifest"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
)

// A writeStep changes a manifest in a way that leaves its pod running, as a new comment does.
type writeStep struct {
	*Factory
	state *model.StepState
}

func (s *writeStep) Traits() engine.Traits         { return engine.Traits{} }
func (s *writeStep) Check(context.Context) error   { return nil }
func (s *writeStep) Prepare(context.Context) error { return nil }
func (s *writeStep) Verify(context.Context) error  { return nil }

func (s *writeStep) Apply(context.Context) error {
	s.state.Wrote = true
	return s.write(model.Starting, s.state.After)
}

func (s *writeStep) Undo(context.Context) error { return s.write(model.UndoStarting, s.state.Before) }

func (s *writeStep) write(phase model.Phase, file manifest.File) error {
	if err := s.Pods.Recorder.Advance(s.state, phase); err != nil {
		return err
	}
	return s.Pods.Dir.Write(file, nil)
}
