package store

import (
	"path/filepath"
	"strings"
	"testing"

	"kubestep/internal/disk"
	"kubestep/upgrade/model"
)

// testdata/format-1 is a state directory as a real node left it. Every later release must read it whole.
func TestFormat1Opens(t *testing.T) {
	records, err := Store{StateDir: "testdata/format-1"}.Load()
	if err != nil || len(records) != 2 {
		t.Fatalf("got %d runs and %v", len(records), err)
	}
	failed, killed := records[0], records[1]
	if step := failed.Steps[0]; failed.Outcome != model.OutcomeUndone || step.Result != model.RolledBack ||
		len(step.Log) == 0 || !strings.Contains(step.Diff(), "+    image: ") {
		t.Errorf("run 1 is %+v", failed)
	}
	if step := killed.Steps[0]; !killed.Unfinished() || step.Phase != model.Starting || !step.Wrote ||
		len(step.Before.Data) == 0 || step.Version != version("1.34.3") {
		t.Errorf("run 2 is %+v, with first step %+v", killed, step)
	}
	if len(killed.Worked) != 3 {
		t.Errorf("the cluster worked before run 2, but only %v is said to have", killed.Worked)
	}
	if killed.Request != (model.Request{Kind: model.KindUpgrade, To: version("1.34.3")}).Identity() {
		t.Error("the command that began run 2 would no longer resume it")
	}
}

func TestARecordThatCannotBeReadIsNamedAndKept(t *testing.T) {
	for content, want := range map[string]string{
		`{"format": 3}`:      "from a newer kubestep",
		`{"format": 1, "ste`: "is damaged",
		`{}`:                 "not the record of a run",
	} {
		s := newStore(t)
		create(t, s, run(model.OutcomeDone), run(model.OutcomeDone))
		path := filepath.Join(s.dir(1), recordName)
		write(t, path, content)
		runs, err := s.Load()
		if len(runs) != 1 || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %d runs and %v", content, len(runs), err)
		}
		if err := s.Prune(1); err != nil || !disk.Exists(path) {
			t.Errorf("%s: it was pruned (%v)", content, err)
		}
	}
}
