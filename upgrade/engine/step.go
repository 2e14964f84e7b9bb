package engine

import (
	"context"

	"kubestep/upgrade/model"
)

// Step is what the engine needs of a kind of step. Package steps has the kinds.
//
// The process can die at any instant, and the next one calls the methods again from Check on. So each
// must be safe to repeat, and must save the step's phase before any effect that the phase names.
type Step interface {
	// Traits describes the step as it now stands.
	Traits() Traits
	// Check says whether it is safe to go on. It runs on every attempt, resumed or not, and changes nothing.
	Check(ctx context.Context) error
	// Prepare does what needs no undo, such as pulling an image or taking a snapshot.
	Prepare(ctx context.Context) error
	// Apply makes the change.
	Apply(ctx context.Context) error
	// Verify waits until the change is seen to work.
	Verify(ctx context.Context) error
	// Undo reverses as much of Apply as has happened, and verifies the result.
	// It returns a model.IrreversibleError if that would not be safe.
	Undo(ctx context.Context) error
}

// Traits say how a step bears on the node's pods. Each pod goes by the name of its manifest.
type Traits struct {
	// Manifest is the pod that the step replaces or removes, if any.
	Manifest string
	// Writes are the other files on the node that the step changes. Steps that write one file are undone together.
	Writes []string
	// DependsOn are the pods that must work for this one to be verified. They are undone first.
	DependsOn []string
	// Disrupts are the pods that may exit while the step is in progress.
	// If one fails soon afterwards, and no step has changed it, this step is undone.
	Disrupts []string
	// Pauses are the pods that Apply and Undo stop with an interim label. The engine starts them again.
	Pauses []string
	// PausesClients are paused too. The engine starts them once the other pods are back.
	PausesClients []string
	// SettleFirst says that the earlier steps must settle before this one begins.
	SettleFirst bool
	// UndoneWithRun says that a rollback of the unfinished run undoes the step even if it has ended.
	UndoneWithRun bool
	// AfterUndo, if set, says how to try the step again once it has been undone, since the same command would not.
	AfterUndo string
	// Irreversible, if set, says why the engine must not undo the step by itself.
	Irreversible *model.IrreversibleError
}

// A step is a kind's behaviour together with its saved state.
type step struct {
	Step
	state *model.StepState
}
