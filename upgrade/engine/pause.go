package engine

import (
	"context"
	"slices"

	"kubestep/upgrade/model"
)

// allowDisruption lets the pods that a step affects exit, and monitors all the others.
func (e *engine) allowDisruption(ctx context.Context, s step) error {
	e.stopClusterProof()
	traits := s.Traits()
	e.notePaused(traits)
	return e.Pods.MonitorAllExcept(ctx, append(traits.Disrupts, traits.Manifest))
}

func (e *engine) notePaused(traits Traits) {
	for _, name := range traits.Pauses {
		if !slices.Contains(e.scratch.paused, name) {
			e.scratch.paused = append(e.scratch.paused, name)
		}
	}
}

// unpause starts the pods that a step has paused, and verifies them.
func (e *engine) unpause(ctx context.Context) error {
	for _, name := range slices.Clone(e.scratch.paused) {
		file, _ := e.Pods.Dir.Expected.Named(name)
		if file.Pod != nil && e.staysPaused(name) {
			continue
		}
		if file.Pod != nil {
			if err := e.Pods.Unpause(ctx, file); err != nil {
				return err
			}
		}
		e.scratch.paused = slices.DeleteFunc(e.scratch.paused, func(other string) bool { return other == name })
		if file.Pod != nil && e.expectedToWork(name) {
			if err := e.Pods.VerifyUnchanged(ctx, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// staysPaused reports whether a paused pod would start only to be stopped again at once.
func (e *engine) staysPaused(name string) bool {
	stopsIt := func(s step) bool { return s.Traits().Manifest == name || slices.Contains(s.Traits().Pauses, name) }
	if slices.ContainsFunc(e.steps, func(s step) bool { return s.state.InProgress() && stopsIt(s) }) {
		return true
	}
	next := slices.IndexFunc(e.steps, func(s step) bool { return s.state.Pending() })
	if next < 0 || e.record.UndoCause != "" || !stopsIt(e.steps[next]) {
		return false
	}
	// Nothing that comes between the two steps may need the paused pod.
	hasHooks := e.Options.BeforeStep != "" || e.Options.AfterStep != ""
	return !hasHooks && e.Lock.Ready() && !e.stopRequested()
}

// expectedToWork is false for a pod that was down before the run, unless the steps so far are all that it gets.
func (e *engine) expectedToWork(name string) bool {
	repairedLater := e.record.HasStep(func(s *model.StepState) bool { return s.File == name && s.Pending() })
	return slices.Contains(e.record.Watched, name) || !repairedLater && e.record.UndoCause == ""
}
