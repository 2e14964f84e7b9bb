// Package engine carries out a run: it takes the steps in order, undoes one that fails, and records the outcome.
// It knows no component and no kind of step.
package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"kubestep/internal/retry"
	"kubestep/node/systemd"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
	"kubestep/upgrade/store"
)

// Dependencies are the engine's connections to everything outside it.
type Dependencies struct {
	Options  model.Options
	NodeName string
	Progress *model.Progress
	Store    store.Store
	Log      *store.Log
	Pods     *staticpod.Replacer
	Steps    StepFactory
	Lock     ClusterLock
	Journal  func(systemd.Priority, string, systemd.Fields) error
	RunHook  func(ctx context.Context, command string, env []string) (output string, err error)
	// LastStage, if set, leaves the steps of later stages for another command.
	LastStage model.Stage
	// Stop, once closed, ends the run after the current step.
	Stop <-chan struct{}
}

// StepFactory is implemented by steps.Factory.
type StepFactory interface {
	New(state *model.StepState) Step
	// ClusterProof returns a check that the cluster works, or nil if none can be made. It fails with a model.Failure
	// for what worked before the run, and otherwise with a model.BrokenError.
	ClusterProof(ctx context.Context) func(context.Context) error
	// CheckUntouchedPods returns a model.BrokenError if a pod that was down before the run still is.
	CheckUntouchedPods(ctx context.Context) error
	// OutsideCause returns what would make any pod fail, such as a full disk, or nil.
	OutsideCause(ctx context.Context) *model.BrokenError
	// APIServes reports whether this node's API passes its probes.
	APIServes(ctx context.Context) bool
	// FreeLease spares a pod that has been started again the wait for its predecessor's lease.
	FreeLease(ctx context.Context, name string)
	// StopSteering sends new connections to the real pod again. A stand-in stays for now, so that its clients
	// have time to leave it.
	StopSteering()
	// StopStandIn has the kubelet stop a stand-in that gets no new connections. It waits for nothing.
	StopStandIn()
	// RemoveStandIn waits until a stand-in has gone, or a monitored pod has failed.
	RemoveStandIn(ctx context.Context)
	// CleanUp removes whatever a step of this run, or of one that died, has left for the time being.
	CleanUp(ctx context.Context, clusterWorks bool)
}

// ClusterLock keeps two nodes from being changed at once.
type ClusterLock interface {
	// Mark tells other nodes that the run has begun, if the lock is held.
	Mark(ctx context.Context, run string) error
	// Require fails unless a step may begin: the lock is held and the cluster checked, or the step is a repair.
	Require(ctx context.Context, record *model.Record, step *model.StepState) error
	// Ready reports whether Require would succeed for any step without asking the cluster.
	Ready() bool
	// Release gives the lock up. It stays marked unless the run has finished.
	Release(ctx context.Context, finished bool)
}

type engine struct {
	Dependencies
	// record is the durable state. Each of the steps points into it.
	record  *model.Record
	steps   []step
	scratch scratch
}

// scratch is the state that a resumed run works out again, or does without.
type scratch struct {
	// settled counts the steps that have settled, and are no longer undone when a pod fails.
	settled int
	// needsSettle says that a pod has changed since everything last stayed healthy.
	needsSettle bool
	// paused are the pods that a step may have paused, and that have not been verified since.
	paused []string
	// pausedClients are the pods that have been paused as some step's PausesClients.
	pausedClients []string
	clusterProof  *retry.Background
	// failedHook is the step whose --after-step is left for the next command to try again.
	failedHook *model.StepState

	ranBeforeAPIDown, triedAfterAPIUp bool
}

// Run carries out a new or unfinished record, and leaves the outcome in it. With rollBack it undoes the
// step in progress instead. Cancelling ctx abandons the run at once.
func Run(ctx context.Context, deps Dependencies, record *model.Record, rollBack bool) {
	e := &engine{Dependencies: deps, record: record}
	e.Pods.WhenHealthy = e.startClientsEarly
	err := e.begin(ctx)
	switch {
	case err != nil:
	case rollBack:
		err = e.rollBack(ctx)
	case record.UndoCause != "":
		err = e.undoMarked(ctx, &runFailure{})
	default:
		err = e.forwardOrUndo(ctx)
	}
	e.finalize(ctx, err)
}

var errLaterStage = model.Resumablef("the remaining steps belong to a later stage")

// forward is the whole of a run that goes well.
func (e *engine) forward(ctx context.Context) error {
	for _, s := range e.steps {
		if s.state.Pending() {
			if e.LastStage.Before(s.state.Stage) {
				return errLaterStage
			}
			if err := e.carryOut(ctx, s); err != nil {
				return err
			}
		}
		if err := e.unpause(ctx); err != nil {
			return err
		}
		if next, ok := e.nextPending(); s.state.StandIn && (!ok || !next.state.StandIn) {
			e.Steps.StopSteering()
		}
		if err := e.afterHook(ctx, s.state); err != nil {
			return err
		}
	}
	if err := e.settle(ctx); err != nil {
		return err
	}
	if err := e.Steps.CheckUntouchedPods(ctx); err != nil {
		return err
	}
	return e.afterAPIUp(ctx)
}

func (e *engine) nextPending() (next step, ok bool) {
	if i := slices.IndexFunc(e.steps, func(s step) bool { return s.state.Pending() }); i >= 0 {
		return e.steps[i], true
	}
	return step{}, false
}

// carryOut takes one step from wherever it stands to its end.
func (e *engine) carryOut(ctx context.Context, s step) error {
	if err := e.checkAndPrepare(ctx, s); err != nil {
		return err
	}
	if err := e.allowDisruption(ctx, s); err != nil {
		return err
	}
	if err := s.Apply(ctx); err != nil {
		return err
	}
	e.proveClusterEarly(ctx, s)
	if err := s.Verify(ctx); err != nil {
		return err
	}
	e.scratch.needsSettle = e.scratch.needsSettle || s.state.NeedsProof()
	if err := e.end(s, model.Done); err != nil {
		return &model.ResumableError{Err: err}
	}
	return nil
}

// checkAndPrepare does everything that comes before a step's first effect. None of it calls for an undo of the step.
func (e *engine) checkAndPrepare(ctx context.Context, s step) (err error) {
	isNew := !s.state.Begun()
	if isNew {
		if err := e.mayBegin(ctx, s); err != nil {
			return err
		}
	}
	if err := s.Check(ctx); err != nil {
		return resumable(err)
	}
	e.announce(s.state)
	if !isNew {
		_ = e.beforeAPIDown(ctx, s.state) // it does not fail for a step that has begun
		return resumable(s.Prepare(ctx))
	}
	defer func() {
		if err != nil {
			s.state.Started = time.Time{}
		}
	}()
	if err := e.beforeHook(ctx, s.state); err != nil {
		return err
	}
	if err := s.Prepare(ctx); err != nil {
		return resumable(err)
	}
	if err := e.beforeAPIDown(ctx, s.state); err != nil {
		return err
	}
	return e.Lock.Require(ctx, e.record, s.state) // the hooks and a snapshot can take minutes
}

// mayBegin looks at everything that could have changed since the plan, or since the previous step.
func (e *engine) mayBegin(ctx context.Context, s step) error {
	if s.Traits().SettleFirst {
		if err := e.settle(ctx); err != nil {
			return err
		}
	}
	if err := e.Pods.Dir.Check(); err != nil {
		return err
	}
	if err := e.checkEarlierPods(ctx, s); err != nil {
		return err
	}
	if err := e.Lock.Require(ctx, e.record, s.state); err != nil {
		return err
	}
	if e.stopRequested() {
		return model.ErrStopped
	}
	return nil
}

// begin makes the run durable, tells the other nodes, and works out where a resumed run stands.
func (e *engine) begin(ctx context.Context) error {
	record := e.record
	if record.ID == "" {
		if err := e.Pods.Dir.Check(); err != nil {
			return err
		}
		record.Started = time.Now()
		if err := e.Store.Create(record); err != nil {
			record.ID = "" // the next run prunes what there is of it
			return &model.ResumableError{Err: fmt.Errorf("the manifests could not be backed up: %w", err),
				Hint: "check --state-dir"}
		}
	}
	e.Log.SaveIn(record.Dir)
	for _, name := range record.Watched {
		e.Pods.Add(name)
	}
	for i, state := range record.Steps {
		s := step{e.Steps.New(state), state}
		e.steps = append(e.steps, s)
		if !state.Begun() {
			continue
		}
		traits := s.Traits()
		e.notePaused(traits)
		if traits.SettleFirst {
			e.scratch.settled = i
		}
		if state.Result == model.Done && state.StartsPod() {
			e.Pods.Add(traits.Manifest)
		}
		e.scratch.needsSettle = e.scratch.needsSettle || state.Result == model.Done && state.NeedsProof()
	}
	// A step in progress may have taken the API away. It was marked when it began, or it is a repair.
	if err := e.Lock.Mark(ctx, record.ID); err != nil && !record.InProgress() && len(e.scratch.paused) == 0 {
		return &model.ResumableError{Err: err}
	}
	e.logRun("began")
	return nil
}

// end saves a step's result, and then announces it.
func (e *engine) end(s step, result model.Result) error {
	state := s.state
	state.Result, state.Phase, state.Ended = result, model.Ended, time.Now()
	state.Stale, state.Since = nil, time.Time{}
	if result != model.Failed {
		e.scratch.paused = slices.DeleteFunc(e.scratch.paused, func(name string) bool {
			return name == s.Traits().Manifest
		})
	}
	err := e.Store.Save(e.record)
	e.announceEnd(state)
	return err
}

func (e *engine) stopRequested() bool {
	select {
	case <-e.Stop:
		return true
	default:
		return false
	}
}

// resumable keeps an error of Check or Prepare from undoing anything, unless it is about a pod that has failed.
func resumable(err error) error {
	if err == nil || model.Is[*model.ResumableError](err) || model.Is[*model.Failure](err) ||
		model.Is[*model.EditedError](err) {
		return err
	}
	return &model.ResumableError{Err: err}
}
