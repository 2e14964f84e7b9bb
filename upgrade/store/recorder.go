package store

import (
	"log/slog"

	"kubestep/upgrade/model"
)

// A Recorder saves the record of the run that is under way.
type Recorder struct {
	Store    Store
	Record   *model.Record
	Progress *model.Progress
}

// Save makes the record durable as it now stands.
func (r Recorder) Save() error { return r.Store.Save(r.Record) }

// Advance saves a step's next phase. No effect that the phase names may come before it.
//
// An undo goes on even if it cannot be saved: a full disk must not keep a broken pod in place,
// and the record on disk already names both of the step's manifests.
func (r Recorder) Advance(step *model.StepState, next model.Phase) error {
	slog.Debug("saving the step's phase", "component", step.Component, "phase", next)
	step.Phase = next
	err := r.Save()
	if err != nil && step.Undoing() {
		r.Progress.Noticef("the undo continues, although it could not be saved: %v", err)
		return nil
	}
	return err
}
