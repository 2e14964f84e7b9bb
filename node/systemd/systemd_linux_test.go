//go:build integration

package systemd

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestUnitStateAndRestart(t *testing.T) {
	needSandbox(t)
	for unit, text := range map[string]string{
		"idle":     "ExecStart=sleep 600",
		"running":  "ExecStart=sleep 600",
		"failing":  "Type=oneshot\nExecStart=false",
		"crashing": "ExecStart=false\nRestart=always\nRestartSec=600",
	} {
		check(t, os.WriteFile(filepath.Join(unitDir, unit+".service"), []byte("[Service]\n"+text), 0o644))
	}
	check(t, os.Symlink("/dev/null", filepath.Join(unitDir, "masked.service")))
	check(t, Restart(t.Context(), "running.service"))
	check(t, Restart(t.Context(), "running.service"))
	check(t, Restart(t.Context(), "crashing.service"))
	wantError(t, Restart(t.Context(), "failing.service"), `ended as "failed"`)
	wantError(t, Restart(t.Context(), "missing.service"), "not found")

	for unit, want := range map[string]string{
		"running":  "active (running)",
		"idle":     "inactive (dead)",
		"failing":  "failed (failed)",
		"crashing": "activating (auto-restart)",
		"masked":   "inactive (dead, masked)",
		"missing":  "inactive (dead, not-found)",
	} {
		check(t, eventually(func() error {
			return hasState(unit+".service", want)
		}))
	}
	_, err := UnitState(t.Context(), "no unit")
	wantError(t, err, "not a valid unit name")
}

func TestWithoutSystemd(t *testing.T) {
	needSandbox(t)
	check(t, os.Rename("/run/systemd", "/run/hidden"))
	defer func() { check(t, os.Rename("/run/hidden", "/run/systemd")) }()
	check(t, Log(Notice, "nobody listens", nil))
	_, stateErr := UnitState(t.Context(), "kubelet.service")
	detachErr := Detach(t.Context(), "x.service", []string{"true"}, nil, "/")
	for _, err := range []error{stateErr, detachErr, Restart(t.Context(), "kubelet.service")} {
		if !errors.Is(err, ErrNoSystemd) {
			t.Errorf("got %v", err)
		}
	}
}

func TestDetachPassesEverythingUnchanged(t *testing.T) {
	needSandbox(t)
	dir := filepath.Join(t.TempDir(), "100% $HOME")
	check(t, os.Mkdir(dir, 0o700))
	program := filepath.Join(dir, "report")
	check(t, os.WriteFile(program, []byte("#!/bin/sh\nprintf '%s\\0' \"$PWD\" \"$KEPT\" \"$BELL\" \"$@\" >out && mv out seen\n"), 0o700))
	args := []string{"", "two words", "$HOME", "${HOME}", "$$", "%n", "%%", `"'\n`, ";", "line\nbreak", "é"}
	const value = "$x %n \"q\"\n"
	env := []string{"KEPT=" + value, "BELL=\a", "BASH_FUNC_f%%=() { :; }", "BYTES=\xff", "no assignment"}
	check(t, Detach(t.Context(), "report.service", append([]string{program}, args...), env, dir))

	var seen []byte
	check(t, eventually(func() (err error) {
		seen, err = os.ReadFile(filepath.Join(dir, "seen"))
		return err
	}))
	if got, want := strings.Split(string(seen), "\x00"), slices.Concat([]string{dir, value, ""}, args, []string{""}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDetachHoldsItsNameOnlyWhileItRuns(t *testing.T) {
	needSandbox(t)
	const unit = "once.service"
	dir := t.TempDir()
	failLater := []string{"sh", "-c", "until test -e end; do sleep 0.05; done; exit 1"}
	check(t, Detach(t.Context(), unit, failLater, nil, dir))
	check(t, hasState(unit, "active (running)"))
	wantError(t, Detach(t.Context(), unit, failLater, nil, dir), "already")
	check(t, os.WriteFile(filepath.Join(dir, "end"), nil, 0o600))
	check(t, eventually(func() error { return hasState(unit, "inactive (dead, not-found)") }))
	check(t, Detach(t.Context(), unit, []string{"true"}, nil, dir))
}

func TestDetachRefusesWhatCouldNotStart(t *testing.T) {
	needSandbox(t)
	for want, test := range map[string]struct {
		argv []string
		dir  string
	}{
		"no command":      {nil, "/"},
		"not found":       {[]string{"no-such-program"}, "/"},
		"is not text":     {[]string{"true", "\xff"}, "/"},
		"no such file":    {[]string{"true"}, "/missing"},
		"not a directory": {[]string{"true"}, "/dev/null"},
	} {
		wantError(t, Detach(t.Context(), "refused.service", test.argv, nil, test.dir), want)
	}
}

func TestLog(t *testing.T) {
	needSandbox(t)
	check(t, os.MkdirAll("/run/systemd/journal", 0o755))
	defer os.RemoveAll("/run/systemd/journal")
	journald, err := net.ListenPacket("unixgram", "/run/systemd/journal/socket")
	check(t, err)
	defer journald.Close()

	wantError(t, Log(Notice, "refused", Fields{"component": "etcd"}), "not a valid journal field name")
	check(t, Log(Warning, "undone", Fields{"KUBESTEP_COMPONENT": "etcd"}))
	check(t, journald.SetDeadline(time.Now().Add(30*time.Second)))
	buffer := make([]byte, 4096)
	n, _, err := journald.ReadFrom(buffer)
	check(t, err)
	want := []string{"KUBESTEP_COMPONENT=etcd", "MESSAGE=undone", "PRIORITY=4", "SYSLOG_IDENTIFIER=kubestep"}
	if got := slices.Sorted(strings.FieldsSeq(string(buffer[:n]))); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
