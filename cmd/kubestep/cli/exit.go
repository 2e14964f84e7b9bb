package cli

import (
	"errors"
	"fmt"

	"kubestep/manifest/lint"
)

// exitCode is part of the command line's contract.
type exitCode int

const (
	exitOK          exitCode = 0
	exitUnexpected  exitCode = 1
	exitUsage       exitCode = 2
	exitRefused     exitCode = 3
	exitUndone      exitCode = 4
	exitNeedsPerson exitCode = 5
	exitLocked      exitCode = 6
	exitInterrupted exitCode = 130
)

// exitError is an error with an exit code other than exitUnexpected.
type exitError struct {
	code exitCode
	err  error
	hint string // what to do next
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

func usageErrorf(format string, args ...any) error {
	return &exitError{code: exitUsage, err: fmt.Errorf(format, args...)}
}

// verdict turns findings into the command's error: exit 3 if any is an error.
func verdict(findings []lint.Finding) error {
	count := 0
	for _, f := range findings {
		if f.Severity == lint.Error {
			count++
		}
	}
	switch count {
	case 0:
		return nil
	case 1:
		return &exitError{code: exitRefused, err: errors.New("found 1 error")}
	}
	return &exitError{code: exitRefused, err: fmt.Errorf("found %d errors", count)}
}

func classify(err error) (code exitCode, hint string) {
	if err == nil {
		return exitOK, ""
	}
	if e, ok := errors.AsType[*exitError](err); ok {
		return e.code, e.hint
	}
	return exitUnexpected, ""
}
