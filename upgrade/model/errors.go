package model

import (
	"errors"
	"fmt"

	"kubestep/internal/rulebook"
	"kubestep/manifest/lint"
)

// The type of the error that a step returns tells the engine what to do next. Any other error fails the step.

// ErrStopped ends a run between steps, at the operator's wish.
var ErrStopped = &ResumableError{Err: errors.New("stopped on request")}

// A ResumableError ends a run with nothing undone. The same command resumes it.
type ResumableError struct {
	Err  error
	Hint string
}

func (e *ResumableError) Error() string { return e.Err.Error() }
func (e *ResumableError) Unwrap() error { return e.Err }

// Resumablef formats a ResumableError.
func Resumablef(format string, args ...any) error {
	return &ResumableError{Err: fmt.Errorf(format, args...)}
}

// FirstError returns a ResumableError for the first finding that is an error and has not been skipped, or nil.
func FirstError(findings []lint.Finding, skip []lint.Rule) error {
	for _, f := range rulebook.Skip(findings, skip) {
		if f.Severity == lint.Error {
			return &ResumableError{Err: fmt.Errorf("%s [%s]", f.Message, f.Rule), Hint: f.Hint}
		}
	}
	return nil
}

// A Failure says that a pod did not come back or did not stay healthy. The engine decides which step to undo.
type Failure struct {
	// File is the name of the pod's manifest. It is empty if the step in progress is what failed.
	File string
	// Pod is the name to show for it.
	Pod    string
	Reason string
	// Hint, if set, says what to do once the step has been undone.
	Hint string
	// WasProved says that the pod had been proved, and has exited since.
	WasProved bool
	// Log is the end of the component's own log, and Journal what the kubelet said of the pod.
	Log, Journal []string
}

func (f *Failure) Error() string { return f.Reason }

// A BrokenError says that the cluster does not work, for a reason that no undo would remove.
type BrokenError struct{ Reason, Hint string }

func (e *BrokenError) Error() string { return e.Reason }

// An IrreversibleError says why a step is not undone: an undo would lose data, would need the operator's
// consent, or would change nothing.
type IrreversibleError struct{ Reason, Hint string }

func (e *IrreversibleError) Error() string { return e.Reason }

// An EditedError says that someone else has changed a manifest.
type EditedError struct{ File string }

func (e *EditedError) Error() string {
	return fmt.Sprintf("someone else changed %s during the run; their edit has been kept", e.File)
}

// A WriteError is the file system's refusal to change a manifest.
type WriteError struct {
	File string
	Err  error
}

func (e *WriteError) Error() string { return fmt.Sprintf("writing %s: %v", e.File, e.Err) }

// Is reports whether an error is, or wraps, one of a type.
func Is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
