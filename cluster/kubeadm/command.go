package kubeadm

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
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

func run(ctx context.Context, argv, environment []string) (string, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = environment
	// kubeadm handles no signals, so a Ctrl-C or a hang-up meant for kubestep must not reach it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	start := time.Now()
	output, err := cmd.CombinedOutput()
	// The log gets the program and its subcommand. Flag values and output may hold secrets.
	command, _, _ := strings.Cut(strings.Join(argv, " "), " --")
	slog.DebugContext(ctx, "kubeadm call", "command", command, "duration", time.Since(start), "error", err)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return string(output), &CommandError{Argv: argv, Output: string(output), Err: err}
	}
	return string(output), nil
}
