package store

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func patch(outcome model.Outcome) *model.Record {
	return run(outcome, swap(manifest.APIServer, "1.34.0", "1.34.3"))
}

func minor(outcome model.Outcome, changes ...func(*model.StepState)) *model.Record {
	step := swap(manifest.APIServer, "1.33.4", "1.34.3")
	for _, change := range changes {
		change(step)
	}
	return run(outcome, step)
}

func restart() *model.Record {
	step := swap(manifest.Scheduler, "1.34.3", "1.34.3")
	step.Action = model.ActionRestart
	return run(model.OutcomeDone, step)
}

// ids returns the IDs of the runs in a store, such as "1 3".
func ids(t *testing.T, s Store) string {
	t.Helper()
	var all []string
	for _, r := range load(t, s) {
		all = append(all, r.ID)
	}
	return strings.Join(all, " ")
}

// wantKept checks why each run is kept, oldest first, and that Prune deletes just those with no reason.
func wantKept(t *testing.T, s Store, keep int, want ...KeepReason) {
	t.Helper()
	records := load(t, s)
	reasons := Retention(records, keep)
	var got []KeepReason
	for _, r := range records {
		got = append(got, reasons[r.ID])
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	for range 2 { // what the first pruning deletes must not change what the second keeps
		check(t, s.Prune(keep))
		for i, r := range records {
			if kept := want[i] != ""; disk.Exists(r.Dir) != kept || disk.Exists(filepath.Join(r.Dir, recordName)) != kept {
				t.Errorf("run %s has the reason %q, and pruning left the runs %s", r.ID, want[i], ids(t, s))
			}
		}
	}
}

func TestRetention(t *testing.T) {
	const done, undone, failed = model.OutcomeDone, model.OutcomeUndone, model.OutcomeFailed
	type runs = []*model.Record
	type reasons = []KeepReason
	rolledBack := func(s *model.StepState) { s.Result = model.RolledBack }
	notWritten := func(s *model.StepState) { s.Result, s.Wrote = model.Skipped, false }
	for _, test := range []struct {
		name string
		keep int
		runs runs
		want reasons
	}{
		{"no runs", 1, nil, nil},
		{"the newest runs", 2, runs{restart(), restart(), restart()}, reasons{"", KeepRecent, KeepRecent}},
		{"fewer runs than --keep", 10, runs{restart(), patch(done)}, reasons{KeepRecent, KeepLastGood}},
		{"the last good run, behind failures and restarts", 1,
			runs{patch(done), patch(done), patch(undone), restart(), patch(failed)},
			reasons{"", KeepLastGood, "", "", KeepRecent}},
		{"an unfinished run", 1, runs{patch(done), patch(model.OutcomeUnfinished)}, reasons{KeepLastGood, KeepRecent}},
		{"a minor, behind patches", 1, runs{minor(done), patch(done), patch(done)}, reasons{KeepMinor, "", KeepLastGood}},
		{"a failed minor of etcd", 1,
			runs{run(failed, swap(manifest.Etcd, "3.5.32", "3.6.12")), restart()}, reasons{KeepMinor, KeepRecent}},
		{"a superseded minor", 1, runs{minor(model.OutcomeUnfinished), restart()}, reasons{KeepMinor, KeepRecent}},
		{"a minor, behind one that succeeded", 1, runs{minor(done), minor(done), restart()}, reasons{"", KeepMinor, KeepRecent}},
		{"a minor, behind one that failed", 1, runs{minor(done), minor(failed)}, reasons{KeepMinor, KeepMinor}},
		{"a minor, behind one that was undone", 1,
			runs{minor(done), minor(undone, rolledBack), restart()}, reasons{KeepMinor, "", KeepRecent}},
		{"a minor, behind its own rollback", 1,
			runs{minor(done), run(done, swap(manifest.APIServer, "1.34.3", "1.33.4"))}, reasons{KeepMinor, KeepMinor}},
		{"a minor, behind one of the scheduler, which stores no data", 1,
			runs{minor(done), run(done, swap(manifest.Scheduler, "1.33.4", "1.34.3"))}, reasons{KeepMinor, KeepLastGood}},
		{"a minor that wrote no manifest", 1, runs{minor(failed, notWritten), restart()}, reasons{"", KeepRecent}},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newStore(t)
			create(t, s, test.runs...)
			wantKept(t, s, test.keep, test.want...)
		})
	}
}

func TestTheSnapshotOfAKeptRestoreIsKept(t *testing.T) {
	linkTo := func(t *testing.T, target string) string {
		link := filepath.Join(t.TempDir(), "link")
		check(t, os.Symlink(target, link))
		return link
	}
	for name, pathOf := range map[string]func(t *testing.T, snapshot string) string{
		"by its own path":       func(_ *testing.T, snapshot string) string { return snapshot },
		"by a link to the file": linkTo,
		"by a link to its directory": func(t *testing.T, snapshot string) string {
			return filepath.Join(linkTo(t, filepath.Dir(snapshot)), filepath.Base(snapshot))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			records := create(t, s, restart(), restart())
			addSnapshot(t, records[1])
			create(t, s, run(model.OutcomeFailed, restoreFrom(pathOf(t, addSnapshot(t, records[0])))))
			wantKept(t, s, 1, KeepRestoreSource, "", KeepRecent)

			create(t, s, restart())
			wantKept(t, s, 1, "", "", KeepRecent) // it goes when the restore's own run does
		})
	}
}

func TestPruneDeletesIncompleteRunsAndNothingForeign(t *testing.T) {
	s := newStore(t)
	write(t, filepath.Join(s.dir(1), "1-before-etcd.yaml"), "a backup with no record")
	foreign := []string{filepath.Join(s.StateDir, "runs", "notes"), filepath.Join(s.StateDir, "runs", "01", "copy")}
	for _, path := range foreign {
		write(t, path, "the operator's")
	}
	create(t, s, restart())
	check(t, s.Prune(10))
	if disk.Exists(s.dir(1)) || ids(t, s) != "2" || !disk.Exists(foreign[0]) || !disk.Exists(foreign[1]) {
		left, _ := filepath.Glob(filepath.Join(s.StateDir, "runs", "*"))
		t.Errorf("pruning left %q", left)
	}
}

func TestRemove(t *testing.T) {
	const done, unfinished = model.OutcomeDone, model.OutcomeUnfinished
	for _, test := range []struct {
		name string
		// The second run, which restores the first one's snapshot, has this outcome.
		outcome       model.Outcome
		remove        int
		refusal, left string
	}{
		{"a minor whose snapshot has been restored", done, 1, "", "2"},
		{"the newest run", done, 2, "", "1"},
		{"an unfinished run", unfinished, 2, "run 2 is unfinished", "1 2"},
		{"the source of an unfinished restore", unfinished, 1, "the unfinished run 2 is restoring", "1 2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newStore(t)
			snapshot := addSnapshot(t, create(t, s, minor(done))[0])
			records := create(t, s, run(test.outcome, restoreFrom(snapshot)))
			err := s.Remove(records, records[test.remove-1])
			if (err != nil) != (test.refusal != "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("got %v, want the refusal %q", err, test.refusal)
			}
			if got := ids(t, s); got != test.left || disk.Exists(snapshot) != strings.Contains(test.left, "1") {
				t.Errorf("the runs left are %s, want %s; the snapshot exists: %v", got, test.left, disk.Exists(snapshot))
			}
			next := restart()
			create(t, s, next)
			if next.ID != "3" {
				t.Errorf("the next run has the ID %s, and no ID may be used twice", next.ID)
			}
		})
	}
}

func TestRemovingItsSuccessorsDoesNotMakeARunUnfinishedAgain(t *testing.T) {
	for _, order := range [][]int{{3, 2}, {2, 3}} {
		s := newStore(t)
		create(t, s, patch(model.OutcomeUnfinished), restart(), restart())
		for _, number := range order {
			records := load(t, s)
			for _, r := range records {
				if r.ID == strconv.Itoa(number) {
					check(t, s.Remove(records, r))
				}
			}
		}
		if left := load(t, s); len(left) != 1 || left[0].Outcome != model.OutcomeSuperseded {
			t.Errorf("after removing %v, the runs are %s, and the first is %s", order, ids(t, s), left[0].Outcome)
		}
	}
}

// interruptedFS deletes one backup of a run's directory, and then fails.
type interruptedFS struct {
	disk.OS
	dir, backup string
}

func (f interruptedFS) Remove(path string) error {
	if path == f.dir {
		return errors.Join(os.Remove(f.backup), errors.New("interrupted"))
	}
	return f.OS.Remove(path)
}

func TestARemovalThatIsInterruptedLeavesAHistoryThatCanBeRead(t *testing.T) {
	s := newStore(t)
	records := create(t, s, patch(model.OutcomeDone), restart())
	first := records[0]
	s.FS = interruptedFS{dir: first.Dir, backup: first.BeforePath(first.Steps[0])}
	if err := s.Remove(records, first); err == nil {
		t.Error("the failure was not reported")
	}
	if got := ids(t, s); got != "2" {
		t.Errorf("the runs left are %s", got)
	}
}

func TestSizeCountsEveryFileOfARun(t *testing.T) {
	r := &model.Record{Summary: model.Summary{Dir: filepath.Join(t.TempDir(), "1")}}
	if got := Size(r); got != 0 {
		t.Errorf("a run that has been deleted has %d bytes", got)
	}
	write(t, filepath.Join(r.Dir, recordName), "{}")
	write(t, filepath.Join(r.Dir, "1-etcd.db"), strings.Repeat("x", 1000))
	write(t, filepath.Join(r.Dir, "below", "file"), "xxx")
	write(t, filepath.Join(filepath.Dir(r.Dir), "2", recordName), "another run's")
	if got := Size(r); got != 1005 {
		t.Errorf("got %d bytes, want 1005", got)
	}
}
