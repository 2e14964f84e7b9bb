// Package systemd asks systemd about units, starts transient ones, and writes to the journal.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"kubestep/node/internal/calllog"
)

// ErrNoSystemd means that the machine was not booted with systemd.
var ErrNoSystemd = errors.New("systemd is not running on this machine")

// callTimeout keeps a stuck bus from stalling a run; it is D-Bus's customary limit.
const callTimeout = 25 * time.Second

// State is what systemd knows of a unit, in its own words, such as "loaded", "activating" and "auto-restart".
type State struct{ Load, Active, Sub string }

// Running reports whether the unit is active. A unit stays active even after its file is removed.
func (s State) Running() bool { return s.Active == "active" || s.Active == "reloading" }

// String completes the sentence "kubelet.service is".
func (s State) String() string {
	if s.Load != "loaded" {
		return fmt.Sprintf("%s (%s, %s)", s.Active, s.Sub, s.Load)
	}
	return fmt.Sprintf("%s (%s)", s.Active, s.Sub)
}

func connect(ctx context.Context) (*dbus.Conn, error) {
	// This is the test that sd_booted(3) documents.
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil, ErrNoSystemd
	}
	conn, err := dbus.NewWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("connecting to systemd: %w", err)
	}
	return conn, nil
}

// UnitState returns the state of a unit, such as "kubelet.service".
func UnitState(ctx context.Context, unit string) (state State, err error) {
	defer func(start time.Time) {
		calllog.Polled(ctx, "systemd unit state", unit, start, fmt.Sprint(state, ", error: ", err))
	}(time.Now())
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := connect(ctx)
	if err != nil {
		return State{}, err
	}
	defer conn.Close()

	units, err := conn.ListUnitsByNamesContext(ctx, []string{unit})
	if err != nil {
		return State{}, fmt.Errorf("asking systemd about %s: %w", unit, err)
	}
	if len(units) == 0 {
		return State{}, fmt.Errorf("%q is not a valid unit name", unit)
	}
	return State{Load: units[0].LoadState, Active: units[0].ActiveState, Sub: units[0].SubState}, nil
}

// Restart restarts a unit and waits until systemd has done so.
func Restart(ctx context.Context, unit string) (err error) {
	defer func(start time.Time) { calllog.Done(ctx, "systemd restart", start, err, "unit", unit) }(time.Now())
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	done := make(chan string, 1)
	if _, err := conn.RestartUnitContext(ctx, unit, "replace", done); err != nil {
		return fmt.Errorf("restarting %s: %w", unit, err)
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("restarting %s: systemd's job ended as %q", unit, result)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("restarting %s: %w", unit, ctx.Err())
	}
}
