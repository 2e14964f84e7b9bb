package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kubestep/manifest"
)

// errStopped ends a run between steps, at the operator's wish.
var errStopped = errors.New("stopped on request")

// A halt ends a run between steps. Nothing is broken, and the same command carries on.
type halt struct {
	err  error
	hint string
}

func (h *halt) Error() string { return h.err.Error() }

// An editedError says that someone else has changed a manifest.
type editedError struct{ name string }

func (e *editedError) Error() string {
	return fmt.Sprintf("someone else changed %s during the run; their edit has been kept", e.name)
}

// A writeError is the file system's refusal to change a manifest.
type writeError struct {
	name string
	err  error
}

func (e *writeError) Error() string { return fmt.Sprintf("writing %s: %v", e.name, e.err) }

// A failure is a pod that did not come back, or did not stay.
type failure struct {
	// blamed is the step to undo, besides the current one. It may be nil.
	blamed *task
	reason string
	hint   string
	// log and journal are the evidence.
	log, journal []string

	// stepHolds says that the current step itself is proved, and must stay.
	stepHolds bool
	// asked says that the undo is the operator's wish.
	asked bool
	// undone is set once every undo has been proved.
	undone bool
}

func (f *failure) Error() string { return f.reason }

// fail undoes what an error calls for, and gives the error that the run ends with.
func (r *runner) fail(ctx context.Context, err error) error {
	current := slices.IndexFunc(r.Tasks, (*task).inFlight)
	_, halted := errors.AsType[*halt](err)
	if ctx.Err() != nil || halted || errors.Is(err, errStopped) {
		return err
	}
	f, ok := errors.AsType[*failure](err)
	if _, edited := errors.AsType[*editedError](err); edited && current < 0 {
		return err
	} else if !ok {
		f = &failure{reason: err.Error()}
	}
	if !ok && current >= 0 {
		f.blamed = r.Tasks[current]
	}
	if t := f.blamed; t != nil {
		t.Error, t.Log, t.Journal = f.reason, f.log, f.journal
		f.reason = fmt.Sprintf("%s failed: %s", t.Component, f.reason)
	}

	// The API server cannot go back a minor beneath clients that have moved on.
	withClients := false
	for _, t := range r.Tasks {
		if t == f.blamed || t.inFlight() || withClients && t.Result == Done && t.Component.IsKubernetes() {
			withClients = withClients || t.Component.IsKubernetes() && t.minors() != 0 && t == f.blamed && (t.Component == manifest.APIServer) == (t.minors() > 0)
			t.Phase = undoing
		}
	}
	r.Cause = f.reason
	if err := r.save(); err != nil {
		r.events.noticef("undoing all the same: %v", err)
	}
	return r.undoMarked(ctx, f)
}

// undoMarked undoes the steps that the record says are to be undone, last first.
func (r *runner) undoMarked(ctx context.Context, f *failure) error {
	r.guards = nil
	_ = r.clusterProof.abandon()
	f.undone = f.asked || slices.ContainsFunc(r.Tasks, func(t *task) bool { return t.Error != "" && t.goingBack() })
	var kept *task // a client whose undo failed, which its API server must not be taken from under
	for _, t := range slices.Backward(r.Tasks) {
		if !t.goingBack() {
			continue
		}
		if t.Error != "" {
			r.events.noticef("%s failed: %s", t.Component, t.Error)
		}
		r.announce(t)
		var err error
		if kept != nil && t.Component == manifest.APIServer && t.minors() > 0 {
			err = fmt.Errorf("%s is still at the newer minor", kept.Component)
		} else {
			err = r.undo(ctx, t)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, ok := errors.AsType[*writeError](err); ok {
			// The pod is not at fault, and the next command can take the undo up again.
			return &halt{err: fmt.Errorf("%s\nand its undo could not go on: %w", f.reason, err)}
		}
		if err == nil {
			r.end(t, RolledBack)
		} else {
			if file, _ := r.files.named(t.File); t.Component.IsKubernetes() && t.minors() > 0 && !sameContent(file.Data, t.Before) {
				kept = t
			}
			r.explainUndo(t, f, err)
			r.end(t, Failed)
		}
		_ = r.save() // conclude tries again, and says so
	}
	return f
}

// errNoUndo says that a step has nothing to go back to.
var errNoUndo = errors.New("there is nothing to undo")

func (r *runner) explainUndo(t *task, f *failure, err error) {
	f.undone = false
	_, edited := errors.AsType[*editedError](err)
	switch {
	case edited && t.Error != "":
		f.hint = editedHint
		return
	case errors.Is(err, errNoUndo) && t.File == "":
		f.hint = "the pods are upgraded and proved; mend the cause and run the same command again"
		return
	case errors.Is(err, errNoUndo):
		return
	}
	f.reason += fmt.Sprintf("\nand %s could not be brought back: %v", t.Component, err)
	if cause, ok := errors.AsType[*failure](err); ok {
		f.hint = cause.hint
		if len(t.Log) == 0 {
			t.Log, t.Journal = cause.log, cause.journal
		}
	}
	if t.Error == "" {
		t.Error = err.Error()
	}
}

func (r *runner) undo(ctx context.Context, t *task) error {
	defer r.dismissStandIn(ctx)
	current, label := r.onDisk(t.File)
	switch {
	case t.File == "":
		return errNoUndo
	case t.Action == ActionRestore:
		return r.undoRestore(ctx, t)
	case t.Component == manifest.Etcd && t.restartsPod():
		return r.undoEtcd(ctx, t)
	case t.Action == ActionRestart && t.Wrote && t.Error != "" && label == "" && current.Data != nil:
		return errNoUndo
	}
	return r.replace(ctx, r.backwards(t))
}
