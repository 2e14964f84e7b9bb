package engine

import (
	"context"
	"slices"

	"kubestep/manifest"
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
	e.scratch.pausedClients = append(e.scratch.pausedClients, traits.PausesClients...)
	for _, name := range slices.Concat(traits.Pauses, traits.PausesClients) {
		if !slices.Contains(e.scratch.paused, name) {
			e.scratch.paused = append(e.scratch.paused, name)
		}
	}
}

// unpause starts the pods that a step has paused, and verifies them. Those that wait for no other come first.
func (e *engine) unpause(ctx context.Context) error {
	first := slices.DeleteFunc(slices.Clone(e.scratch.paused), e.isPausedClient)
	if err := e.unpauseTogether(ctx, first); err != nil {
		return err
	}
	if e.clientsMustWait("") {
		return nil
	}
	if slices.ContainsFunc(e.steps, func(s step) bool { return s.state.Undoing() && e.isPausedClient(s.Traits().Manifest) }) {
		e.startClientsEarly(ctx, "") // the undo of one client does not wait for the other to be verified
		return nil
	}
	return e.unpauseTogether(ctx, slices.Clone(e.scratch.paused))
}

// clientsMustWait reports whether a pod that the paused clients need is still down.
// The manifest named by justHealthy, unless that is empty, counts as up although its step has not ended.
func (e *engine) clientsMustWait(justHealthy string) bool {
	isDown := func(name string) bool { return name != justHealthy && !e.isPausedClient(name) }
	return slices.ContainsFunc(e.scratch.paused, isDown) || e.record.HasStep(func(s *model.StepState) bool {
		return isInterruptingAPI(s) && (justHealthy == "" || s.File != justHealthy)
	})
}

func isInterruptingAPI(s *model.StepState) bool { return s.InProgress() && s.InterruptsAPI() }

// startClientsEarly starts the clients that unpause would, and waits for nothing. The last pod that they need may still
// be being verified. They count as paused until unpause has verified them.
func (e *engine) startClientsEarly(ctx context.Context, healthy string) {
	if e.isPausedClient(healthy) || e.clientsMustWait(healthy) {
		return
	}
	for _, name := range e.scratch.paused {
		file, _ := e.Pods.Dir.Expected.Named(name)
		if name != healthy && file.Pod != nil && !e.staysPaused(name) && e.Pods.HasGone(file) {
			_ = e.Pods.Unpause(ctx, file) // unpause tries again, and reports an error
		}
	}
}

func (e *engine) isPausedClient(name string) bool {
	return slices.Contains(e.scratch.pausedClients, name)
}

func (e *engine) unpauseTogether(ctx context.Context, names []string) error {
	var started []manifest.File
	for _, name := range names {
		file, _ := e.Pods.Dir.Expected.Named(name)
		if file.Pod != nil && e.staysPaused(name) {
			continue
		}
		if file.Pod != nil {
			if err := e.Pods.Unpause(ctx, file); err != nil {
				return err
			}
			e.Steps.FreeLease(ctx, name)
		}
		e.scratch.paused = slices.DeleteFunc(e.scratch.paused, func(other string) bool { return other == name })
		if file.Pod != nil && e.expectedToWork(name) {
			started = append(started, file)
		}
	}
	for _, file := range started {
		if err := e.Pods.VerifyUnchanged(ctx, file); err != nil {
			return err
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
	// A paused client also waits for the step in progress, and for the other client's step.
	next := slices.IndexFunc(e.steps, func(s step) bool {
		runsMeanwhile := e.isPausedClient(name) && (s.state.InProgress() || e.isPausedClient(s.Traits().Manifest))
		return s.state.Pending() && (stopsIt(s) || !runsMeanwhile)
	})
	if next < 0 || e.record.UndoCause != "" || !stopsIt(e.steps[next]) {
		return false
	}
	// Nothing that comes between the steps may need the paused pod.
	hasHooks := e.Options.BeforeStep != "" || e.Options.AfterStep != ""
	return !hasHooks && e.Lock.Ready() && !e.stopRequested()
}

// expectedToWork is false for a pod that was down before the run, unless the steps so far are all that it gets.
func (e *engine) expectedToWork(name string) bool {
	repairedLater := e.record.HasStep(func(s *model.StepState) bool { return s.File == name && s.Pending() })
	if repairedLater && e.isPausedClient(name) && e.record.UndoCause == "" {
		return false // waiting for it would hold up the steps before its own
	}
	return slices.Contains(e.record.Watched, name) || !repairedLater && e.record.UndoCause == ""
}
