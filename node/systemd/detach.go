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

// stopTimeout is how long a detached command gets after SIGTERM. It is enough to
// finish a step, or to undo it and verify the undo.
const stopTimeout = 30 * time.Minute

// Detach starts argv as a transient service, such as "kubestep-run.service",
// and returns once systemd has executed it. Its output goes to the journal. It is
// never restarted, and systemd forgets it when it ends, even by failing.
//
// Arguments reach the program unchanged. env holds NAME=value entries; those
// that systemd cannot carry, such as exported shell functions, are left out.
// Any local user can read a unit's arguments and environment, so pass no secrets.
func Detach(ctx context.Context, unit string, argv, env []string, workingDir string) (err error) {
	defer func(start time.Time) { // the error may quote an argument, so it is not logged
		calllog.Done(ctx, "systemd start", start, nil, "unit", unit, "started", err == nil)
	}(time.Now())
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
	// A simple service counts as started even if SELinux forbids its program. systemd 239 (RHEL 8) knows no better type.
	for _, serviceType := range []string{"exec", "simple"} {
		_, err = conn.StartTransientUnitContext(ctx, unit, "fail", append(properties, dbus.PropType(serviceType)), done)
		if refusal, _ := errors.AsType[godbus.Error](err); refusal.Name != "org.freedesktop.DBus.Error.InvalidArgs" {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("starting %s: %w", unit, err)
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("systemd could not run %s (%s), so nothing was changed; see `journalctl -u %s`. "+
				"With SELinux, install the program in /usr/local/bin", argv[0], result, unit)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s is queued and may still start; see systemctl status %s: %w", unit, unit, ctx.Err())
	}
}

// serviceProperties keeps to what systemd 239 knows, which rules out ExecStartEx (243).
func serviceProperties(argv, env []string, workingDir string) ([]dbus.Property, error) {
	if len(argv) == 0 {
		return nil, errors.New("no command given")
	}
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return nil, err
	}
	program, err = filepath.Abs(program)
	if err != nil {
		return nil, err
	}
	workingDir, err = filepath.Abs(workingDir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(workingDir + "/."); err != nil {
		return nil, fmt.Errorf("working directory: %w", err)
	}

	// Over D-Bus, % is literal everywhere. $ is expanded when the command
	// starts, in the arguments only.
	command := execCommand{Path: program}
	for _, arg := range argv {
		if !utf8.ValidString(arg) || strings.ContainsRune(arg, 0) {
			return nil, fmt.Errorf("argument %q is not text, which D-Bus requires", arg)
		}
		command.Args = append(command.Args, strings.ReplaceAll(arg, "$", "$$"))
	}
	return []dbus.Property{
		dbus.PropDescription("Detached " + filepath.Base(program) + " run"),
		property("ExecStart", []execCommand{command}),
		property("Environment", slices.DeleteFunc(append([]string{}, env...), isUnportable)),
		property("WorkingDirectory", workingDir),
		property("Restart", "no"),
		// Only the main process gets SIGTERM. It stops hooks and other children itself.
		property("KillMode", "mixed"),
		property("TimeoutStopUSec", uint64(stopTimeout.Microseconds())),
		property("CollectMode", "inactive-or-failed"),
		property("StandardOutput", "journal"),
		property("StandardError", "journal"),
	}, nil
}

// execCommand has the D-Bus type (sasb). It replaces dbus.PropExecStart, which uses one string
// for both the path and the first argument.
type execCommand struct {
	Path          string
	Args          []string
	IgnoreFailure bool
}

func property[T any](name string, value T) dbus.Property {
	return dbus.Property{Name: name, Value: godbus.MakeVariant(value)}
}

var assignment = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// isUnportable reports whether systemd 239 would refuse the whole unit because of an environment entry.
func isUnportable(entry string) bool {
	return !assignment.MatchString(entry) || !utf8.ValidString(entry) ||
		strings.ContainsFunc(entry, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' })
}
