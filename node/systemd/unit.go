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

// Status is the broad answer to "does this unit run?".
type Status string

// The statuses.
const (
	Active     Status = "active"
	NotActive  Status = "not-active"
	NoSuchUnit Status = "no-such-unit"
	NoSystemd  Status = "no-systemd"
)

// State is what systemd knows of a unit.
type State struct {
	Status Status
	// Load, Active and Sub are systemd's own words, such as "loaded",
	// "activating" and "auto-restart". They are empty without systemd.
	Load, Active, Sub string
}

// String reads well after "kubelet.service is".
func (s State) String() string {
	switch {
	case s.Status == NoSystemd:
		return "unknown, as systemd is not running"
	case s.Status == NoSuchUnit:
		return "not installed"
	case s.Load != "loaded":
		return fmt.Sprintf("%s (%s, %s)", s.Active, s.Sub, s.Load)
	}
	return fmt.Sprintf("%s (%s)", s.Active, s.Sub)
}

// manager is a way to reach a service manager.
type manager func(context.Context) (*dbus.Conn, error)

func system(ctx context.Context) (*dbus.Conn, error) {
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

// UnitState reports on a unit, such as "kubelet.service". An error means that
// systemd runs but did not answer.
func UnitState(ctx context.Context, unit string) (State, error) {
	start := time.Now()
	state, err := manager(system).unitState(ctx, unit)
	calllog.Done(ctx, "systemd call", start, err, "method", "UnitState", "unit", unit, "status", state.Status)
	return state, err
}

func (connect manager) unitState(ctx context.Context, unit string) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := connect(ctx)
	if errors.Is(err, ErrNoSystemd) {
		return State{Status: NoSystemd}, nil
	}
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
	state := State{Status: NotActive, Load: units[0].LoadState, Active: units[0].ActiveState, Sub: units[0].SubState}
	switch {
	// A unit keeps running after its file is removed, so this comes first.
	case state.Active == "active" || state.Active == "reloading":
		state.Status = Active
	case state.Load == "not-found":
		state.Status = NoSuchUnit
	}
	return state, nil
}

// Restart restarts a unit and waits until systemd has done so.
func Restart(ctx context.Context, unit string) error {
	start := time.Now()
	err := manager(system).restart(ctx, unit)
	calllog.Done(ctx, "systemd call", start, err, "method", "Restart", "unit", unit)
	return err
}

func (connect manager) restart(ctx context.Context, unit string) error {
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
