package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// A command that hangs fails its own test, with diagnostics, well before `go test` gives up on them all.
const (
	commandLimit = 15 * time.Minute // enough for an upgrade in a virtual machine under software emulation
	longLimit    = time.Hour
)

// Result is how a command ended.
type Result struct {
	Args           []string
	Stdout, Stderr string
	// Code is the exit code, or 128 plus the number of the signal that ended the command.
	Code int
}

// String is everything about the result, for a failure message.
func (r Result) String() string {
	return fmt.Sprintf("%q exited %d\n--- stdout\n%s\n--- stderr\n%s", r.Args, r.Code, r.Stdout, r.Stderr)
}

// A command is one run of a program on the host, most often scripts/lab/lab.
type command struct {
	args           []string
	stdout, stderr transcript
	done           chan struct{}
	code           int
	err            error
}

func startLab(t T, limit time.Duration, stdin io.Reader, args ...string) *command {
	t.Helper()
	c := start(t, limit, Repository(t), stdin, append([]string{"scripts/lab/lab"}, args...))
	c.args = args
	return c
}

func start(t T, limit time.Duration, dir string, stdin io.Reader, args []string) *command {
	t.Helper()
	c := &command{args: args, done: make(chan struct{})}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LAB_HELD=1", "CGO_ENABLED=0")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &c.stdout, &c.stderr
	cmd.WaitDelay = time.Second // a process left in the background may keep the pipes open
	if err := cmd.Start(); err != nil {
		cancel()
		t.Fatalf("starting %q: %v", args, err)
	}
	go func() {
		defer close(c.done)
		defer cancel()
		err := cmd.Wait()
		switch {
		case cmd.ProcessState == nil:
			c.err = err
		case ctx.Err() != nil:
			c.err = fmt.Errorf("still running after %v", limit)
		default:
			c.code = exitCode(cmd.ProcessState)
		}
	}()
	return c
}

func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

func (c *command) wait(t T) Result {
	t.Helper()
	<-c.done
	if c.err != nil {
		t.Fatalf("%v: %v", c.err, c.result())
	}
	return c.result()
}

func (c *command) result() Result {
	return Result{Args: c.args, Stdout: c.stdout.String(), Stderr: c.stderr.String(), Code: c.code}
}

func mustLab(t T, args ...string) Result {
	t.Helper()
	result := startLab(t, commandLimit, nil, args...).wait(t)
	succeeded(t, result)
	return result
}

func succeeded(t T, result Result) string {
	t.Helper()
	if result.Code != 0 {
		t.Fatalf("%v", result)
	}
	return strings.TrimSpace(result.Stdout)
}
