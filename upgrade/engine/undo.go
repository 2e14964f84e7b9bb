package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"kubestep/upgrade/model"
)

// rollbackCause is the record's UndoCause when the operator has asked for the undo.
const rollbackCause = "it was rolled back"

// A runFailure ends a run once its steps have been undone as far as they can be.
type runFailure struct {
	// problems are what went wrong with the undo, one for each line. The record's UndoCause comes before them.
	problems []string
	hint     string
	// afterUndo is what to do if every undo succeeds.
	afterUndo string
	// requested says that this command asked for the undo, so that is no error.
	requested bool
	// incomplete says that a pod could not be brought back.
	incomplete bool
}

func (f *runFailure) Error() string { return "the run has failed" }

// rollBack undoes the step in progress at the operator's wish.
func (e *engine) rollBack(ctx context.Context) error {
	failure := &runFailure{requested: true}
	e.record.UndoCause = rollbackCause
	e.mark(failure, func(s step) bool {
		return s.state.InProgress() || s.state.Result == model.Done && s.Traits().UndoneWithRun
	})
	return e.undoMarked(ctx, failure)
}

// mark saves the decision to undo some steps. Those that must stay end as failed.
func (e *engine) mark(failure *runFailure, selected func(step) bool) {
	var staying []step
	selected = e.withSameFiles(selected)
	for _, s := range e.steps {
		switch irreversible := s.Traits().Irreversible; {
		case !selected(s) || s.state.Undoing():
		case irreversible != nil:
			failure.explain(s.state, irreversible)
			s.state.Result, s.state.Phase = model.Failed, model.Ended
			staying = append(staying, s)
		default:
			s.state.Phase = model.UndoStopping
		}
	}
	if err := e.Store.Save(e.record); err != nil {
		e.Progress.Noticef("the undo continues, although it could not be saved: %v", err)
	}
	for _, s := range staying {
		_ = e.end(s, model.Failed) // finalize saves again, and reports an error
	}
}

// withSameFiles adds the finished steps that have written a file which a selected step is about to put back.
func (e *engine) withSameFiles(selected func(step) bool) func(step) bool {
	var paths []string
	for _, s := range e.steps {
		if traits := s.Traits(); selected(s) && traits.Irreversible == nil {
			paths = append(paths, traits.Writes...)
		}
	}
	return func(s step) bool {
		shares := slices.ContainsFunc(s.Traits().Writes, func(path string) bool { return slices.Contains(paths, path) })
		return selected(s) || s.state.Result == model.Done && shares
	}
}

// undoMarked undoes the steps that the record says are to be undone.
func (e *engine) undoMarked(ctx context.Context, failure *runFailure) error {
	e.Pods.StopMonitoring()
	e.stopClusterProof()
	for {
		// A paused pod cannot be verified if the step that paused it has left its own pod down.
		leftDown := func(s step) bool { return s.state.Result == model.Failed && len(s.Traits().Pauses) > 0 }
		if !slices.ContainsFunc(e.steps, leftDown) {
			if err := e.unpause(ctx); mustRetryUndo(ctx, err) {
				return e.interruptedUndo(err)
			} else if err != nil {
				failure.explain(nil, err)
			}
		}
		s, ok := e.nextToUndo()
		if !ok {
			return e.awaitDisrupted(ctx, failure)
		}
		err := e.undo(ctx, s)
		if mustRetryUndo(ctx, err) {
			return e.interruptedUndo(err)
		}
		result := model.RolledBack
		if err != nil {
			result = model.Failed
			failure.explain(s.state, err)
		}
		_ = e.end(s, result) // finalize saves again, and reports an error
	}
}

// awaitDisrupted ends an undo by waiting for the other pods that the undone steps have disrupted.
// A leader that lost its lease meanwhile has exited, and the kubelet may be backing off from it.
func (e *engine) awaitDisrupted(ctx context.Context, failure *runFailure) error {
	if failure.incomplete {
		return failure
	}
	var names []string
	for _, s := range e.steps {
		if s.state.Result == model.RolledBack {
			names = append(names, s.Traits().Disrupts...)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(e.record.Watched, name) })
	e.Pods.RestartMonitoring(names)
	err := e.Pods.WaitStable(ctx, names, 0, e.stopRequested)
	e.Pods.StopMonitoring()
	if ctx.Err() != nil {
		return e.interruptedUndo(ctx.Err())
	}
	// Any other error, such as a Ctrl-C, only cuts the wait short: the steps have been undone.
	if model.Is[*model.Failure](err) {
		failure.explain(nil, err)
	}
	return failure
}

// nextToUndo returns the latest marked step that depends on no other marked step.
func (e *engine) nextToUndo() (step, bool) {
	marked := slices.DeleteFunc(slices.Clone(e.steps), func(s step) bool { return !s.state.Undoing() })
	for _, s := range slices.Backward(marked) {
		dependsOn := s.Traits().DependsOn
		isDependency := func(other step) bool { return slices.Contains(dependsOn, other.Traits().Manifest) }
		if !slices.ContainsFunc(marked, isDependency) {
			return s, true
		}
	}
	return step{}, false
}

func (e *engine) undo(ctx context.Context, s step) error {
	if s.state.Error != "" {
		e.Progress.Noticef("%s failed: %s", s.state.Component, s.state.Error)
	}
	e.announce(s.state)
	// A step that had ended has run its --after-step, so the node may be back in the load balancer.
	if s.state.Result == model.Done && !s.state.AfterHookPending {
		if err := e.beforeHook(ctx, s.state); err != nil {
			e.Progress.Noticef("the undo continues, although %v", err)
		}
	}
	_ = e.beforeAPIDown(ctx, s.state) // it does not fail for a step that has begun
	e.notePaused(s.Traits())
	return s.Undo(ctx)
}

// mustRetryUndo reports whether an undo stopped for a reason that is not the pod's fault.
func mustRetryUndo(ctx context.Context, err error) bool {
	return ctx.Err() != nil || model.Is[*model.WriteError](err) || model.Is[*model.ResumableError](err)
}

func (e *engine) interruptedUndo(err error) error {
	result := &model.ResumableError{Err: fmt.Errorf("%s\nand the undo could not continue: %w", e.record.UndoCause, err)}
	if cause, ok := errors.AsType[*model.ResumableError](err); ok {
		result.Hint = cause.Hint
	}
	return result
}

// explain adds why a step, or with a nil state a paused or disrupted pod, was not brought back.
func (f *runFailure) explain(state *model.StepState, err error) {
	f.incomplete = true
	if state == nil {
		state = &model.StepState{Step: model.Step{Component: "a paused pod"}}
	}
	problem := fmt.Sprintf("%s could not be brought back: %v", state.Component, err)
	if irreversible, ok := errors.AsType[*model.IrreversibleError](err); ok {
		problem, f.hint = fmt.Sprintf("the step of %s was not undone: %v", state.Component, err), irreversible.Hint
	}
	if failure, ok := errors.AsType[*model.Failure](err); ok {
		problem = fmt.Sprintf("%s could not be brought back: %v", failure.Pod, err)
		if len(state.Log) == 0 {
			state.Log, state.Journal = failure.Log, failure.Journal
		}
	}
	if model.Is[*model.EditedError](err) {
		f.hint = editedHint
	}
	slog.Debug("not undone", "component", state.Component, "errorType", fmt.Sprintf("%T", err))
	if state.Error != err.Error() {
		f.problems = append(f.problems, problem)
	}
	if state.Error == "" {
		state.Error = err.Error()
	}
}
