package engine

import (
	"context"

	"kubestep/upgrade/model"
)

// beforeAPIDown runs the hook once in each process, before the first step or undo that stops the API.
// Its failure holds up only a step that can wait.
func (e *engine) beforeAPIDown(ctx context.Context, state *model.StepState) error {
	command := e.record.APIHooks.BeforeDown
	if command == "" || !state.InterruptsAPI() || e.scratch.ranBeforeAPIDown {
		return nil
	}
	e.record.AfterUpPending = true
	err := e.Store.Save(e.record)
	if canWait := !state.Begun() && !state.IsRepair(); err == nil || !canWait {
		err = e.hook(ctx, "--before-api-down", command, state)
		if err != nil && !canWait {
			e.Progress.Noticef("the run continues, although %v", err)
			err = nil
		}
	}
	e.scratch.ranBeforeAPIDown = err == nil
	return resumable(err)
}

// afterAPIUp runs the hook if it is due and this node's API serves, with no step left that is about to stop it.
func (e *engine) afterAPIUp(ctx context.Context) error {
	record := e.record
	if !record.AfterUpPending || e.scratch.triedAfterAPIUp {
		return nil
	}
	if record.Unfinished() && record.HasStep(isInterruptingAPI) || !e.Steps.APIServes(ctx) {
		e.Progress.Noticef("--after-api-up has not run, because this node's API is not known to be ready; " +
			"the node may be out of the load balancer until a later run finds it ready")
		e.scratch.triedAfterAPIUp = true
		return nil
	}
	err := e.hook(ctx, "--after-api-up", record.APIHooks.AfterUp, nil)
	record.AfterUpPending, e.scratch.triedAfterAPIUp = err != nil, true
	return err
}

// RunAfterAPIUp runs the hook that a run which has ended could not.
func RunAfterAPIUp(ctx context.Context, deps Dependencies, record *model.Record) {
	if !record.AfterUpPending {
		return
	}
	e := &engine{Dependencies: deps, record: record}
	if err := e.afterAPIUp(ctx); err != nil {
		e.Progress.Noticef("%v", err)
	}
	_ = e.Store.Save(record) // at worst it runs again
}
