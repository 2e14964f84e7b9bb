package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/mask"
	"kubestep/upgrade/model"
)

func (e *engine) beforeHook(ctx context.Context, state *model.StepState) error {
	state.AfterHookPending = e.Options.AfterStep != ""
	if state.AfterHookPending {
		if err := e.Store.Save(e.record); err != nil {
			state.AfterHookPending = false
			return &model.ResumableError{Err: err}
		}
	}
	err := e.hook(ctx, "--before-step", e.Options.BeforeStep, state)
	state.AfterHookPending = state.AfterHookPending && err == nil
	return err
}

// afterHook runs at least once for every step whose --before-step has run, however the step ended.
func (e *engine) afterHook(ctx context.Context, state *model.StepState) error {
	if state.InProgress() || state == e.scratch.failedHook {
		return nil
	}
	return e.runAfterHook(ctx, state)
}

func (e *engine) runAfterHook(ctx context.Context, state *model.StepState) error {
	if !state.AfterHookPending {
		return nil
	}
	if e.Options.AfterStep == "" {
		e.Progress.Noticef("the --after-step of run %s did not run for %s, and this command has none; run it by hand",
			e.record.ID, state.Component)
	}
	if err := e.hook(ctx, "--after-step", e.Options.AfterStep, state); err != nil {
		e.scratch.failedHook = state
		return err
	}
	state.AfterHookPending = false
	_ = e.Store.Save(e.record) // at worst it runs again
	return nil
}

// Supersede closes an unfinished run that another command has taken over from, and runs its pending --after-step.
func Supersede(ctx context.Context, deps Dependencies, record *model.Record) error {
	e := &engine{Dependencies: deps, record: record}
	record.Close(model.OutcomeSuperseded)
	for _, state := range record.Steps {
		if err := e.runAfterHook(ctx, state); err != nil {
			e.Progress.Noticef("%v", err)
		}
	}
	if !disk.Exists(record.Dir) {
		return nil // the other command has pruned it
	}
	return e.Store.Save(record)
}

func (e *engine) hook(ctx context.Context, flag, command string, state *model.StepState) error {
	if command == "" {
		return nil
	}
	e.Progress.Activityf("running %s", flag)
	var env []string
	for name, value := range e.variables(state) {
		env = append(env, name+"="+value)
	}
	ctx, cancel := context.WithTimeout(ctx, e.Options.HookTimeout)
	defer cancel()
	output, err := e.RunHook(ctx, command, env)
	if strings.TrimSpace(output) != "" {
		e.Progress.Noticef("%s said:\n%s", flag, model.Indent(mask.For(e.manifests()...).Text(output)))
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("it did not end within %s (--hook-timeout)", e.Options.HookTimeout)
	}
	if err != nil && state == nil {
		return model.Resumablef("%s failed: %w", flag, err)
	} else if err != nil {
		return model.Resumablef("%s failed for %s: %w", flag, state.Component, err)
	}
	return nil
}

// manifests returns both sides of every step.
func (e *engine) manifests() (files []manifest.File) {
	for _, state := range e.record.Steps {
		files = append(files, state.Before, state.After)
	}
	return files
}

// RunShell returns the end of what a command printed. The command has a session of its
// own, so that Ctrl-C does not reach it and a timeout reaches all of it. It writes to a
// file and not a pipe, so that it may leave a process running in the background.
func RunShell(ctx context.Context, command string, env []string) (string, error) {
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
