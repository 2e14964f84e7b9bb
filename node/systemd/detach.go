package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"kubestep/node/internal/calllog"
)

// ErrUnitExists means that a unit of that name is already loaded.
var ErrUnitExists = errors.New("the unit already exists")

// StopTimeout is how long a detached command gets after SIGTERM: enough to
// finish a step, or to undo it and prove the undo.
const StopTimeout = 30 * time.Minute

// Detach starts argv as a transient service, such as "kubestep-run.service",
// and returns once systemd has forked it. Its output goes to the journal. It is
// never restarted, and systemd forgets it when it ends, even by failing.
//
// Arguments reach the program unchanged. env holds NAME=value entries; those
// that systemd cannot carry, such as exported shell functions, are left out.
// Any local user can read a unit's arguments and environment, so pass no secrets.
func Detach(ctx context.Context, unit string, argv, env []string, workingDir string) error {
	start := time.Now()
	err := manager(system).detach(ctx, unit, argv, env, workingDir)
	// The error may quote an argument.
	calllog.Done(ctx, "systemd call", start, nil, "method", "Detach", "unit", unit, "started", err == nil)
	return err
}

func (connect manager) detach(ctx context.Context, unit string, argv, env []string, workingDir string) error {
	properties, err := serviceProperties(argv, env, workingDir)
	if err != nil {
		return fmt.Errorf("starting %s: %w", unit, err)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	done := make(chan string, 1)
	if _, err := conn.StartTransientUnitContext(ctx, unit, "fail", properties, done); err != nil {
		if reply, ok := errors.AsType[godbus.Error](err); ok && reply.Name == "org.freedesktop.systemd1.UnitExists" {
			err = ErrUnitExists
		}
		return fmt.Errorf("starting %s: %w", unit, err)
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("starting %s: systemd says %q; see journalctl -u %s", unit, result, unit)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s is queued and may still start; see systemctl status %s: %w", unit, unit, ctx.Err())
	}
}

// serviceProperties keeps to what systemd 239 knows, which rules out Type=exec
// (240) and ExecStartEx (243). A simple service counts as started even when its
// exec fails, so the program and directory are checked here.
func serviceProperties(argv, env []string, workingDir string) ([]dbus.Property, error) {
	if len(argv) == 0 {
		return nil, errors.New("no command given")
	}
	if i := slices.IndexFunc(argv, func(arg string) bool { return !utf8.ValidString(arg) || strings.ContainsRune(arg, 0) }); i >= 0 {
		return nil, fmt.Errorf("argument %q is not text, which D-Bus requires", argv[i])
	}
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return nil, err
	}
	if program, err = filepath.Abs(program); err != nil {
		return nil, err
	}
	if workingDir, err = filepath.Abs(workingDir); err != nil {
		return nil, err
	}
	if _, err := os.Stat(workingDir + "/."); err != nil {
		return nil, fmt.Errorf("working directory: %w", err)
	}

	// Over D-Bus, % is literal everywhere. $ is expanded when the command
	// starts, in the arguments only.
	command := execCommand{Path: program}
	for _, arg := range argv {
		command.Args = append(command.Args, strings.ReplaceAll(arg, "$", "$$"))
	}
	return []dbus.Property{
		dbus.PropDescription("Detached " + filepath.Base(program) + " run"),
		dbus.PropType("simple"),
		property("ExecStart", []execCommand{command}),
		property("Environment", slices.DeleteFunc(append([]string{}, env...), isUnportable)),
		property("WorkingDirectory", workingDir),
		property("Restart", "no"),
		// SIGTERM spares hooks and other children, which the main process winds down itself.
		property("KillMode", "mixed"),
		property("TimeoutStopUSec", uint64(StopTimeout.Microseconds())),
		property("CollectMode", "inactive-or-failed"),
		property("StandardOutput", "journal"),
		property("StandardError", "journal"),
	}, nil
}

// execCommand is D-Bus's (sasb). dbus.PropExecStart cannot give the path and
// the first argument different spellings.
type execCommand struct {
	Path          string
	Args          []string
	IgnoreFailure bool
}

func property[T any](name string, value T) dbus.Property {
	return dbus.Property{Name: name, Value: godbus.MakeVariant(value)}
}

var assignment = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// isUnportable spots an entry for which systemd 239 would refuse the whole unit.
func isUnportable(entry string) bool {
	return !assignment.MatchString(entry) || !utf8.ValidString(entry) ||
		strings.ContainsFunc(entry, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' })
}
