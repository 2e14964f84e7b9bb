package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"kubestep/internal/shell"
	"kubestep/upgrade/model"
)

const editedHint = "check the changed file, and run `kubestep doctor` to see which pods are running; " +
	"then run the same command again"

// finalize closes the record, unless the run can be resumed.
func (e *engine) finalize(ctx context.Context, err error) {
	record := e.record
	e.stopClusterProof()
	e.Pods.StopMonitoring()
	e.Steps.CleanUp(ctx, err == nil)
	if ctx.Err() != nil {
		record.Error, record.Hint = "interrupted", e.resumeHint()
		return
	}
	e.removeLabels(ctx)
	e.setOutcome(err)
	for _, state := range record.Steps {
		if err := e.afterHook(ctx, state); err != nil {
			e.Progress.Noticef("%v", err)
		}
		if state.Result == model.Planned && !record.Unfinished() {
			state.Result = model.Skipped
		}
	}
	if record.ID == "" {
		return
	}
	if err := e.afterAPIUp(ctx); err != nil {
		e.Progress.Noticef("%v", err)
	}

	// The mark goes before the record closes, so that whoever dies between the two is still told to rerun.
	if !record.Unfinished() {
		record.Close(record.Outcome)
		record.Ended = time.Now()
	}
	e.Lock.Release(ctx, !record.Unfinished())
	if err := e.Store.Save(record); err != nil {
		e.Progress.Noticef("run %s will show as unfinished until the same command is run again: %v", record.ID, err)
	}
	e.logRun(string(record.Outcome))
	if err := e.Store.Prune(e.Options.Keep); err != nil {
		e.Progress.Noticef("old runs could not be pruned: %v", err)
	}
}

// removeLabels takes off the interim labels that a failure has left. A step in progress keeps its own.
func (e *engine) removeLabels(ctx context.Context) {
	if e.record.InProgress() {
		return
	}
	var errs []error
	for _, state := range e.record.Steps {
		if state.Result == model.Failed && state.File != "" {
			errs = append(errs, e.Pods.RemoveLabelIfStopped(ctx, state.File))
		}
	}
	for _, name := range e.scratch.paused {
		errs = append(errs, e.Pods.RemoveLabel(name))
	}
	for _, err := range errs {
		if err != nil && !model.Is[*model.EditedError](err) {
			e.Progress.Noticef("a manifest keeps its interim label until the next run: %v", err)
		}
	}
}

// setOutcome turns the error that a run ended with into its outcome.
func (e *engine) setOutcome(err error) {
	record := e.record
	if err == nil {
		record.Outcome, record.Error, record.Hint = model.OutcomeDone, "", ""
		return
	}
	if errors.Is(err, errLaterStage) {
		record.Error, record.Hint = "", ""
		return
	}
	if failure, ok := errors.AsType[*runFailure](err); ok {
		e.setOutcomeAfterUndo(failure)
		return
	}
	record.Error, record.Hint = err.Error(), ""
	if resumable, ok := errors.AsType[*model.ResumableError](err); ok {
		record.Hint = resumable.Hint
	}
	broken, stillBroken := errors.AsType[*model.BrokenError](err)
	if stillBroken {
		record.Error, record.Hint = "no step failed, but "+broken.Reason, broken.Hint
	}
	edited := model.Is[*model.EditedError](err)
	if edited {
		record.Hint = editedHint
	}
	switch {
	case !record.Begun():
		record.Outcome = model.OutcomeRefused
	case edited, stillBroken:
		record.Outcome = model.OutcomeFailed
	default:
		record.Hint = strings.TrimSpace(record.Hint + "\n" + e.resumeHint())
	}
}

func (e *engine) setOutcomeAfterUndo(failure *runFailure) {
	record := e.record
	record.Error = strings.Join(append([]string{record.UndoCause}, failure.problems...), "\nand ")
	causeUndone := record.UndoCause == rollbackCause ||
		record.HasStep(func(s *model.StepState) bool { return s.Error != "" && s.Result == model.RolledBack })
	allBack := !failure.incomplete && !record.HasStep(func(s *model.StepState) bool { return s.Result == model.Failed })
	switch {
	case allBack && failure.requested:
		record.Outcome, record.Error, record.Hint = model.OutcomeUndone, "", ""
	case allBack && causeUndone:
		record.Outcome = model.OutcomeUndone
		record.Hint = "the step has been undone, and the old pod is healthy again; to undo the earlier steps too, run `kubestep rollback`"
		if !record.HasStep(func(s *model.StepState) bool { return s.File != "" }) {
			record.Hint = "the step has been undone; fix the cause, and run the same command again"
		}
		for _, s := range e.steps {
			if s.state.Result == model.RolledBack {
				record.Hint = cmp.Or(s.Traits().AfterUndo, record.Hint)
			}
		}
		record.Hint = strings.TrimSpace(record.Hint + "\n" + failure.afterUndo)
	case !record.Begun():
		record.Outcome, record.Hint = model.OutcomeRefused, cmp.Or(failure.hint, "run `kubestep doctor` to see why a pod is down")
	default:
		record.Outcome = model.OutcomeFailed
		record.Hint = cmp.Or(failure.hint,
			"run `kubestep doctor` to see why a pod is down, and `kubestep edit` to fix it; "+e.wayBack())
	}
	for _, state := range record.Steps {
		for _, file := range state.Files {
			if file.KeptAs != "" && record.Error != "" {
				record.Hint += fmt.Sprintf("\n%s was put back to its last working version; your version is %s",
					file.Path, file.KeptAs)
			}
		}
	}
}

// wayBack names only manifests that are known to have worked.
func (e *engine) wayBack() string {
	for _, state := range e.record.Steps {
		if state.Result == model.Failed && (!state.WasUp || state.Repairs) {
			records, _ := e.Store.Load() // those that can be read will do
			return cmp.Or(e.Store.KnownGood(records)[state.File].ApplyHint(), "kubestep has no working manifest of this pod to go back to")
		}
	}
	return "`kubestep rollback` puts the earlier manifests back; to do that by hand, see\n  " +
		shell.Join(e.record.RestoreNotePath())
}

func (e *engine) resumeHint() string {
	return "to undo the run, run `kubestep rollback`; to finish it, run the same command again:\n  " + e.record.Command
}
