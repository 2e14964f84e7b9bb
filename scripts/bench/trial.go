package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// A trial is to one run of the benchmark what testing.T is to a test.
type trial struct {
	err      error
	cleanups []func()
}

// try runs body and then its cleanups, last first. Each has a goroutine of its own for Fatalf to end.
func try(body func(*trial)) error {
	t := &trial{}
	t.Cleanup(func() { body(t) })
	for len(t.cleanups) > 0 {
		last := len(t.cleanups) - 1
		next := t.cleanups[last]
		t.cleanups = t.cleanups[:last]
		done := make(chan struct{})
		go func() {
			defer close(done)
			next()
		}()
		<-done
	}
	return t.err
}

func (t *trial) Helper()          {}
func (t *trial) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }
func (t *trial) Failed() bool     { return t.err != nil }

func (t *trial) Logf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (t *trial) Fatalf(format string, args ...any) {
	t.err = errors.Join(t.err, fmt.Errorf(format, args...))
	runtime.Goexit()
}

// Skipf fails: a benchmark that cannot run has no result.
func (t *trial) Skipf(format string, args ...any) { t.Fatalf(format, args...) }
