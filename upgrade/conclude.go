package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"kubestep/internal/shell"
	"kubestep/node/systemd"
)

const editedHint = "see what they changed, then run the command again to carry on from there; `kubestep doctor` says what runs now"

// conclude closes the record, unless the run can be picked up again.
func (r *runner) conclude(ctx context.Context, err error) {
	_ = r.clusterProof.abandon()
	if ctx.Err() != nil {
		r.stopSteering()
		r.Error, r.Hint = "interrupted", r.resumeHint()
		return
	}
	r.sweep(ctx, err == nil)
	r.judge(err)
	for _, t := range r.Tasks {
		if err := r.afterHook(ctx, t); err != nil {
			r.events.noticef("%v", err)
		}
		if t.Result == Planned && !r.Unfinished() {
			t.Result = Skipped
		}
	}
	if r.ID == "" {
		return
	}

	// The mark goes before the record closes, so that whoever dies between the two is still told to rerun.
	if !r.Unfinished() {
		r.Ended = time.Now()
		if r.lease == nil && r.api != nil {
			_, _ = r.joinCluster(ctx, r.files)
		}
	}
	r.leaveCluster(ctx, !r.Unfinished())
	if err := r.save(); err != nil {
		r.events.noticef("run %s will show as unfinished until the same command is run again: %v", r.ID, err)
	}
	r.logRun(string(r.Outcome))
	if err := r.history.prune(r.opts.Keep); err != nil {
		r.events.noticef("old runs could not be pruned: %v", err)
	}
}

// judge turns the error that a run ended with into its outcome.
func (r *runner) judge(err error) {
	if err == nil {
		r.Outcome, r.Error, r.Hint = OutcomeDone, "", ""
		return
	}
	r.Error, r.Hint = err.Error(), ""
	f, failed := errors.AsType[*failure](err)
	_, edited := errors.AsType[*editedError](err)
	if h, ok := errors.AsType[*halt](err); ok {
		r.Hint = h.hint
	} else if edited {
		r.Hint = editedHint
	}
	switch {
	case failed && f.undone && f.asked:
		r.Outcome, r.Error = OutcomeUndone, ""
	case failed && f.undone:
		r.Outcome, r.Hint = OutcomeUndone, "the step has been undone and the undo proved; earlier steps stay, and `kubestep rollback` undoes those"
	case !r.begun():
		r.Outcome = OutcomeRefused
	case failed:
		r.Outcome = OutcomeFailed
		r.Hint = cmp.Or(f.hint, fmt.Sprintf("`kubestep doctor` says why a pod is down, and `kubestep edit` or `kubestep rollback` mends it; to put the manifests back by hand, see\n  %s",
			shell.Join(filepath.Join(r.Dir, restoreNoteName))))
	case edited:
		r.Outcome = OutcomeFailed
	default:
		r.Hint = r.resumeHint()
	}
}

func (r *runner) resumeHint() string {
	return "`kubestep rollback` undoes the run; to finish it, run the same command again:\n  " + r.Command
}

// doNothing is the run of a plan without changes. It still clears what an earlier run has left.
func (r *runner) doNothing(ctx context.Context) (Run, error) {
	r.sweep(ctx, true)
	r.Outcome, r.Started = OutcomeDone, time.Now()
	r.Ended = r.Started
	records, _ := r.history.load()
	if last := unfinished(records); last != nil {
		last.Outcome = OutcomeSuperseded
		return r.run(), r.history.save(last)
	}
	return r.run(), nil
}

// announce says that work on a step begins, or begins again.
func (r *runner) announce(t *task) {
	if t.Started.IsZero() {
		t.Started = time.Now()
	}
	r.events.send(Event{Kind: StepBegan, Step: t.Step})
	if t.goingBack() {
		r.logStep(t, systemd.Warning, "undoing")
	} else {
		r.logStep(t, systemd.Notice, "began")
	}
}

func (r *runner) end(t *task, result Result) {
	t.Result, t.Phase, t.Ended, t.Stale, t.Since = result, ended, time.Now(), nil, time.Time{}
	r.events.send(Event{Kind: StepEnded, Step: t.Step})
	priority := systemd.Notice
	if result != Done {
		priority = systemd.Error
	}
	r.logStep(t, priority, string(result))
}

func (r *runner) logStep(t *task, priority systemd.Priority, state string) {
	fields := r.variables(t)
	fields["KUBESTEP_ERROR"] = t.Error
	_ = r.outside.journal(priority, fmt.Sprintf("run %s: %s %s: %s", r.ID, t.Action, t.Component, state), fields)
}

func (r *runner) logRun(state string) {
	fields := r.variables(nil)
	fields["KUBESTEP_COMMAND"], fields["KUBESTEP_ERROR"] = r.Command, r.Error
	_ = r.outside.journal(systemd.Notice, fmt.Sprintf("run %s by %s: %s", r.ID, r.opts.Who, state), fields)
}

// variables describe the run, and a step of it, to the journal and to hooks.
func (r *runner) variables(t *task) systemd.Fields {
	fields := systemd.Fields{"KUBESTEP_RUN": r.ID, "KUBESTEP_NODE": r.nodeName, "KUBESTEP_WHO": r.opts.Who}
	if t != nil {
		fields["KUBESTEP_COMPONENT"], fields["KUBESTEP_ACTION"] = string(t.Component), string(t.Action)
		fields["KUBESTEP_FILE"], fields["KUBESTEP_FROM"], fields["KUBESTEP_TO"] = t.File, t.From, t.To
		fields["KUBESTEP_RESULT"] = string(t.Result)
	}
	return fields
}
