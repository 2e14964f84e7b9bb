package store

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kubestep/internal/disk"
	"kubestep/manifest"
)

// testdata/format-1 is a state directory as a real node left it. Every later release must read it whole.
func TestFormat1Opens(t *testing.T) {
	records, err := history{stateDir: "testdata/format-1"}.load()
	if err != nil || len(records) != 2 {
		t.Fatalf("got %d runs and %v", len(records), err)
	}
	failed, killed := records[0].run(), records[1]
	if step := failed.Steps[0]; failed.Outcome != OutcomeUndone || step.Result != RolledBack || len(step.Log) == 0 || !strings.Contains(step.Diff(), "+    image: ") {
		t.Errorf("run 1 is %+v", failed)
	}
	if step := killed.Tasks[0]; !killed.Unfinished() || step.Phase != starting || !step.Wrote || len(step.Before) == 0 || step.Version != version("1.34.3") {
		t.Errorf("run 2 is %+v, with first step %+v", killed, step)
	}
	if killed.Request != to("1.34.3").identity() {
		t.Error("the command that began run 2 would no longer pick it up")
	}
}

func TestARecordThatCannotBeReadIsNamedAndKept(t *testing.T) {
	for content, want := range map[string]string{`{"format": 2}`: "from a newer kubestep", `{"format": 1, "ste`: "is damaged", `{}`: "not the record of a run"} {
		h := history{fs: disk.OS{}, stateDir: t.TempDir()}
		for range 2 {
			if err := h.create(&record{Format: recordFormat}); err != nil {
				t.Fatal(err)
			}
		}
		path := filepath.Join(h.dir(1), recordName)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		runs, err := History(h.stateDir)
		if len(runs) != 1 || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %d runs and %v", content, len(runs), err)
		}
		if err := h.prune(1); err != nil || !exists(path) {
			t.Errorf("%s: it was pruned (%v)", content, err)
		}
	}
}

func TestTheRestoreNoteRuns(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's $(here)")
	target, link, added := filepath.Join(dir, "elsewhere"), filepath.Join(dir, "a b.yaml"), filepath.Join(dir, "new.yaml")
	for _, err := range []error{os.Mkdir(dir, 0o700), os.WriteFile(target, []byte("third"), 0o640), os.Symlink("elsewhere", link), os.WriteFile(added, nil, 0o600)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	r := &record{Format: recordFormat, ManifestsDir: dir, Tasks: []*task{
		{Step: Step{File: "a b.yaml", Before: []byte("first"), After: []byte("second")}},
		{Step: Step{File: "a b.yaml", Before: []byte("second"), After: []byte("third")}},
		{Step: Step{File: "new.yaml", After: []byte("new")}},
		{Step: Step{Component: manifest.Etcd, File: "etcd.yaml", From: "etcd:3.5.32", Before: []byte("old")}, Version: version("3.6.12")},
	}}
	if err := (history{fs: disk.OS{}, stateDir: filepath.Join(dir, "state")}).create(r); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("sh", "-e", filepath.Join(r.Dir, restoreNoteName)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	data, _ := os.ReadFile(target)
	info, _ := os.Stat(link)
	if string(data) != "first" || info.Mode() != 0o640 || exists(added) || exists(filepath.Join(dir, "etcd.yaml")) {
		t.Errorf("got %q with mode %v; the new pod must be gone, and etcd left alone", data, info.Mode())
	}
}
