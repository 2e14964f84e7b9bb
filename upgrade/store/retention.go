package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// KeepReason says why pruning leaves a run in the history.
type KeepReason string

// The reasons. A run has the first that applies.
const (
	// KeepMinor runs moved etcd or the API server by a minor, and no later minor upgrade has succeeded.
	KeepMinor KeepReason = "minor"
	// KeepRestoreSource runs hold the snapshot that a kept run restores.
	KeepRestoreSource KeepReason = "restore-source"
	// KeepLastGood is the newest run that changed a pod and ended well.
	KeepLastGood KeepReason = "last-good"
	// KeepRecent runs are among the newest, as counted by --keep.
	KeepRecent KeepReason = "recent"
)

// Retention returns why each run is kept, by its ID. The records are oldest first.
func Retention(records []*model.Record, keep int) map[string]KeepReason {
	reasons := map[string]KeepReason{}
	var sawGood, sawMinorUpgrade bool
	var kept []*model.Record
	for i, r := range slices.Backward(records) {
		done := r.Outcome == model.OutcomeDone
		good := done && r.HasStep(func(s *model.StepState) bool {
			return s.Action == model.ActionSwap
		})
		switch {
		case !sawMinorUpgrade && r.HasStep(crossedMinor):
			reasons[r.ID] = KeepMinor
		case slices.ContainsFunc(kept, func(later *model.Record) bool { return restoresFrom(later, r) }):
			reasons[r.ID] = KeepRestoreSource
		case good && !sawGood:
			reasons[r.ID] = KeepLastGood
		case i >= len(records)-keep:
			reasons[r.ID] = KeepRecent
		}
		if reasons[r.ID] != "" {
			kept = append(kept, r)
		}
		upgradedMinor := r.HasStep(func(s *model.StepState) bool {
			return crossedMinor(s) && s.Minors() > 0 && !r.Reversible
		})
		sawGood, sawMinorUpgrade = sawGood || good, sawMinorUpgrade || done && upgradedMinor
	}
	return reasons
}

// crossedMinor reports whether a step may have let another minor of etcd or the API server write to the data.
func crossedMinor(s *model.StepState) bool {
	storesData := s.Component == manifest.Etcd || s.Component == manifest.APIServer
	return storesData && s.Action == model.ActionSwap && s.ChangesMinor() && s.Wrote && s.Result != model.RolledBack
}

// restoresFrom reports whether a run restores a snapshot that lies in another run's directory.
func restoresFrom(r, other *model.Record) bool {
	return r.HasStep(func(s *model.StepState) bool {
		source, err := filepath.EvalSymlinks(s.Source)
		return s.Source != "" && err == nil && disk.SameFile(filepath.Dir(source), other.Dir)
	})
}

// Prune deletes the runs that Retention does not keep, and directories that hold no record.
// It never deletes a record that it cannot read.
func (s Store) Prune(keep int) error {
	records, _ := s.Load()
	reasons := Retention(records, keep)
	numbers, err := s.numbers()
	if err != nil {
		return err
	}
	for _, number := range slices.Backward(numbers) {
		dir := s.dir(number)
		i := slices.IndexFunc(records, func(r *model.Record) bool { return r.Dir == dir })
		unreadable := i < 0 && disk.Exists(filepath.Join(dir, recordName))
		if unreadable || i >= 0 && reasons[records[i].ID] != "" {
			continue
		}
		slog.Debug("pruning a run", "run", number)
		if err := s.delete(dir); err != nil {
			return err
		}
	}
	return nil
}

// delete removes the record first, so that no record refers to a file that has gone.
func (s Store) delete(dir string) error {
	if err := disk.Delete(s.FS, filepath.Join(dir, recordName)); err != nil {
		return err
	}
	return disk.Delete(s.FS, dir)
}

// CheckRemovable says why a run cannot be removed from the history, if it cannot.
func CheckRemovable(records []*model.Record, r *model.Record) error {
	switch last := model.Unfinished(records); {
	case last == r:
		return fmt.Errorf("run %s is unfinished, and its record is needed to resume or undo it", r.ID)
	case last != nil && restoresFrom(last, r):
		return fmt.Errorf("run %s holds the snapshot that the unfinished run %s is restoring", r.ID, last.ID)
	}
	return nil
}

// Remove deletes a run whatever keeps it. The caller holds the node's lock.
func (s Store) Remove(records []*model.Record, r *model.Record) error {
	if err := CheckRemovable(records, r); err != nil {
		return err
	}
	i := slices.Index(records, r)
	if i == len(records)-1 {
		// On disk, a superseded run is an unfinished one that has a successor.
		if i > 0 && records[i-1].Outcome == model.OutcomeSuperseded {
			if err := s.Save(records[i-1]); err != nil {
				return err
			}
		}
		// An empty directory keeps the ID from being used again. The next run prunes it.
		return errors.Join(s.delete(r.Dir), disk.MakeDir(s.FS, r.Dir))
	}
	return s.delete(r.Dir)
}

// Size returns the bytes in a run's files.
func Size(r *model.Record) int64 {
	var size int64
	_ = filepath.WalkDir(r.Dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil // a run that is being pruned counts for what is left of it
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
