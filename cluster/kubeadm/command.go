package kubeadm

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// CommandError is a run of kubeadm that failed.
type CommandError struct {
	Argv []string
	// Output is standard output and standard error, interleaved.
	Output string
	Err    error
}

func (e *CommandError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s: %v\n%s", strings.Join(e.Argv, " "), e.Err, e.Output))
}

func (e *CommandError) Unwrap() error { return e.Err }

// run returns standard output and standard error, interleaved.
func run(ctx context.Context, argv, environment []string) (string, error) {
	var output bytes.Buffer
	err := execute(ctx, argv, environment, &output, &output)
	return output.String(), err
}

// runForOutput returns standard output alone. That may hold secrets, so an error has only standard error.
func runForOutput(ctx context.Context, argv, environment []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	err := execute(ctx, argv, environment, &stdout, &stderr)
	return stdout.Bytes(), err
}

func execute(ctx context.Context, argv, environment []string, stdout, stderr *bytes.Buffer) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment, stdout, stderr
	// kubeadm handles no signals, so a Ctrl-C or a hang-up meant for kubestep must not reach it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	start := time.Now()
	err := cmd.Run()
	// The log gets the program and its subcommand. Flag values and output may hold secrets.
	command, _, _ := strings.Cut(strings.Join(argv, " "), " --")
	slog.DebugContext(ctx, "kubeadm call", "command", command, "duration", time.Since(start), "error", err)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return &CommandError{Argv: argv, Output: stderr.String(), Err: err}
	}
	return nil
}

var warning = regexp.MustCompile(`(?m)^(?:W\d{4} [^\]]*\] |.*WARNING[^:\n]*: )(.+)$`)

// Warnings returns the warnings in kubeadm's output.
func Warnings(output string) (warnings []string) {
	for _, match := range warning.FindAllStringSubmatch(output, -1) {
		// kubeadm says in every upgrade where it keeps its copy of the kubelet's configuration.
		if !slices.Contains(warnings, match[1]) && !strings.HasPrefix(match[1], "Using temporary directory") {
			warnings = append(warnings, match[1])
		}
	}
	return warnings
}
