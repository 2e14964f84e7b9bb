package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

func (r *runner) beforeHook(ctx context.Context, t *task) error {
	if t.HookOwed = r.opts.AfterStep != ""; t.HookOwed {
		if err := r.save(); err != nil {
			t.HookOwed = false
			return &halt{err: err}
		}
	}
	err := r.hook(ctx, "--before-step", r.opts.BeforeStep, t)
	t.HookOwed = t.HookOwed && err == nil
	return err
}

// afterHook runs at least once for every step whose --before-step has run, however the step ended.
func (r *runner) afterHook(ctx context.Context, t *task) error {
	if !t.HookOwed || t.inFlight() || t == r.hookFailed {
		return nil
	}
	if err := r.hook(ctx, "--after-step", r.opts.AfterStep, t); err != nil {
		r.hookFailed = t
		return err
	}
	t.HookOwed = false
	_ = r.save() // at worst it runs again
	return nil
}

func (r *runner) hook(ctx context.Context, flag, command string, t *task) error {
	if command == "" {
		return nil
	}
	r.events.activityf("running %s", flag)
	var env []string
	for name, value := range r.variables(t) {
		env = append(env, name+"="+value)
	}
	ctx, cancel := context.WithTimeout(ctx, r.opts.HookTimeout)
	defer cancel()
	output, err := r.outside.runHook(ctx, command, env)
	if output = strings.TrimRight(output, "\n"); output != "" {
		r.events.noticef("%s said:\n%s", flag, indent(output))
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("it did not end within %s (--hook-timeout)", r.opts.HookTimeout)
	}
	if err != nil {
		return &halt{err: fmt.Errorf("%s failed for %s: %w", flag, t.Component, err)}
	}
	return nil
}

// runShell returns the end of what a command printed. The command has a session of its
// own, so that Ctrl-C does not reach it and a timeout reaches all of it. It writes to a
// file and not a pipe, so that it may leave a process running in the background.
func runShell(ctx context.Context, command string, env []string) (string, error) {
	output, err := os.CreateTemp("", "kubestep-hook-")
	if err != nil {
		return "", err
	}
	_ = os.Remove(output.Name())
	defer func() { _ = output.Close() }()

	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()

	const kept = 8 << 10
	size, _ := output.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(output, max(0, size-kept), kept))
	return string(tail), err
}
