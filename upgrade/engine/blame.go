package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"kubestep/upgrade/model"
)

// forwardOrUndo carries out the steps, and undoes what a failure calls for.
func (e *engine) forwardOrUndo(ctx context.Context) error {
	// When a step cannot be undone, one exit of its pod is no reason to give up.
	const maxRestarts = 2
	err := e.forward(ctx)
	if err != nil && e.record.HidesManifests() && !model.Is[*model.ResumableError](err) {
		return &model.ResumableError{Err: err, Hint: "run `kubestep doctor` to see why a pod is down"}
	}
	for range maxRestarts {
		failure, ok := errors.AsType[*model.Failure](err)
		if !ok || !failure.WasProved || !e.causeIsIrreversible(failure) || e.Steps.OutsideCause(ctx) != nil {
			break
		}
		e.Progress.Noticef("%s: %s; the step is not undone, and kubestep waits for the pod to be healthy again", failure.Pod,
			failure.Reason)
		err = e.verifyAgain(ctx, failure.File)
		if err == nil {
			err = e.forward(ctx)
		}
	}
	nothingToUndo := model.Is[*model.ResumableError](err) || model.Is[*model.EditedError](err) && !e.record.InProgress()
	if err == nil || ctx.Err() != nil || nothingToUndo {
		return err
	}
	if model.Is[*model.Failure](err) || model.Is[*model.BrokenError](err) {
		if cause := e.Steps.OutsideCause(ctx); cause != nil {
			return e.blameOutsideCause(ctx, cause, err)
		}
	}
	if model.Is[*model.BrokenError](err) {
		return err
	}
	return e.undoMarked(ctx, e.markForUndo(err))
}

// blameOutsideCause keeps every step that was proved. The one in progress is undone, since it cannot be proved.
func (e *engine) blameOutsideCause(ctx context.Context, cause *model.BrokenError, symptom error) error {
	slog.Debug("a failure has a cause outside the steps", "cause", cause.Reason)
	seen := symptom.Error()
	failure, ok := errors.AsType[*model.Failure](symptom)
	if ok && failure.Pod != "" {
		seen = failure.Pod + ": " + seen
	}
	e.record.UndoCause = fmt.Sprintf("%s\nThe finished steps have not been undone. The first error was: %s", cause.Reason, seen)
	if last := e.record.LastBegun(); ok && last != nil {
		last.Log, last.Journal = failure.Log, failure.Journal
	}
	result := &runFailure{incomplete: true}
	e.mark(result, func(s step) bool { return s.state.InProgress() })
	err := e.undoMarked(ctx, result)
	result.hint = cause.Hint
	return err
}

func (e *engine) causeIsIrreversible(failure *model.Failure) bool {
	cause, found := e.causeOf(failure)
	return found && cause.Traits().Irreversible != nil
}

// verifyAgain waits for a pod that has exited. Any other pod may exit meanwhile, since it may depend on this one.
func (e *engine) verifyAgain(ctx context.Context, name string) error {
	e.stopClusterProof()
	e.scratch.needsSettle = true
	if err := e.Pods.MonitorAllExcept(ctx, e.Pods.Names()); err != nil {
		return err
	}
	file, _ := e.Pods.Dir.Expected.Named(name)
	return e.Pods.VerifyUnchanged(ctx, file)
}

// causeOf picks the step to undo for a failure, out of those that have not settled. That is the latest
// one that replaced the pod or, if the pod worked before the run, the latest one that disrupted it.
func (e *engine) causeOf(failure *model.Failure) (cause step, found bool) {
	ownPod := func(s step) bool {
		return failure.File == "" && s.state.InProgress() || failure.File != "" && s.Traits().Manifest == failure.File
	}
	disrupted := func(s step) bool {
		return slices.Contains(s.Traits().Disrupts, failure.File) && slices.Contains(e.record.Watched, failure.File)
	}
	for _, matches := range []func(step) bool{ownPod, disrupted} {
		for _, s := range slices.Backward(e.steps[e.scratch.settled:]) {
			if s.state.Begun() && matches(s) {
				return s, true
			}
		}
	}
	return step{}, false
}

// markForUndo saves why the run has failed, and which steps are to be undone: the cause, and the one in progress.
func (e *engine) markForUndo(err error) *runFailure {
	failure, ok := errors.AsType[*model.Failure](err)
	if !ok {
		failure = &model.Failure{Reason: err.Error()}
	}
	reason := failure.Reason
	cause, found := e.causeOf(failure)
	otherPod := failure.File != "" && (!found || cause.Traits().Manifest != failure.File)
	if otherPod {
		reason = failure.Pod + ": " + reason
	}
	result := &runFailure{afterUndo: failure.Hint}
	if refusal, ok := errors.AsType[*model.IrreversibleError](err); ok {
		result.hint = refusal.Hint
	}
	if found && otherPod && (cause.Traits().Irreversible != nil || !cause.state.WasUp) {
		// The step's own pod is healthy. It must stay, or it is a repair whose undo would help nobody.
		reason = fmt.Sprintf("%s is healthy and its step is not undone, but another pod is not. %s",
			cause.state.Component, reason)
		if irreversible := cause.Traits().Irreversible; irreversible != nil {
			result.hint = irreversible.Hint
		}
		found = false
	}
	e.record.UndoCause = reason
	if found {
		cause.state.Error, cause.state.Log, cause.state.Journal = reason, failure.Log, failure.Journal
		e.record.UndoCause = fmt.Sprintf("%s failed: %s", cause.state.Component, reason)
		slog.Debug("a step has failed", "component", cause.state.Component, "pod", failure.Pod)
	} else if last := e.record.LastBegun(); last != nil {
		last.Log, last.Journal = failure.Log, failure.Journal
		slog.Debug("a pod has failed, and no step is undone for it", "pod", failure.Pod)
	}
	e.mark(result, func(s step) bool { return found && s.state == cause.state || s.state.InProgress() })
	return result
}
