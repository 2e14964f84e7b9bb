package store

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func logLine(t *testing.T, log *Log, line string) {
	t.Helper()
	if n, err := io.WriteString(log, line); n != len(line) || err != nil {
		t.Fatalf("Write returned %d and %v for %d bytes, and it must never fail", n, err, len(line))
	}
}

func TestTheLogIsSavedFromItsFirstLineForItsOwnerOnly(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "run.log")
	var first, resumed Log
	logLine(t, &first, "planning\n")
	first.SaveIn(dir)
	if got := read(t, path); got != "planning\n" {
		t.Errorf("once the run has a directory, the log holds %q", got)
	}
	logLine(t, &first, "running\n")
	logLine(t, &resumed, "resuming\n")
	resumed.SaveIn(dir)
	if got := read(t, path); got != "planning\nrunning\nresuming\n" {
		t.Errorf("after a second command, the log holds %q", got)
	}
	info, err := os.Stat(path)
	check(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("the log has mode %v", info.Mode())
	}
}

func TestTheLogKeepsItsLinesUntilTheyCanBeWritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	var log Log
	log.SaveIn(dir)
	logLine(t, &log, "first\n")
	check(t, os.Mkdir(dir, 0o700))
	logLine(t, &log, "second\n")
	if got := read(t, filepath.Join(dir, "run.log")); got != "first\nsecond\n" {
		t.Errorf("the log holds %q", got)
	}
}

func TestTheLogLimitsWhatItHoldsInMemoryButNotOnDisk(t *testing.T) {
	dir, line := t.TempDir(), strings.Repeat("x", maxPending/4-1)+"\n"
	var log Log
	writeTwiceTheLimit := func() {
		for range 8 {
			logLine(t, &log, line)
		}
	}
	writeTwiceTheLimit()
	log.SaveIn(dir)
	if got := len(read(t, filepath.Join(dir, "run.log"))); got != maxPending {
		t.Errorf("the log held %d bytes in memory, want %d", got, maxPending)
	}
	writeTwiceTheLimit()
	if got := len(read(t, filepath.Join(dir, "run.log"))); got != 3*maxPending {
		t.Errorf("the log has %d bytes on disk, want %d", got, 3*maxPending)
	}
}
