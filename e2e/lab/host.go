package lab

import (
	"os/exec"

	"kubestep/internal/labtest"
)

// OnHost runs a command outside the nodes, in a directory, to its end.
func OnHost(t T, dir string, args ...string) Result {
	t.Helper()
	return start(t, longLimit, dir, nil, args).wait(t)
}

// MustOnHost is OnHost for a command that has to succeed. It returns stdout without surrounding space.
func MustOnHost(t T, dir string, args ...string) string {
	t.Helper()
	return succeeded(t, OnHost(t, dir, args...))
}

// RequireTools skips the test, or in CI fails it, unless the host has these programs.
func RequireTools(t T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			labtest.Unavailable(t, program+" is not installed")
		}
	}
}
