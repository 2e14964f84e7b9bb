// Package store keeps the history of runs on disk: each run's record, backups, snapshots and log.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

const recordName = "run.json"

// Store is the runs under a state directory. A run exists from the moment its run.json does.
type Store struct {
	// FS is needed only to change the store.
	FS       disk.FS
	StateDir string
}

func (s Store) dir(number int) string { return filepath.Join(s.StateDir, "runs", strconv.Itoa(number)) }

// numbers returns the number of each run's directory, complete or not, in order.
func (s Store) numbers() ([]int, error) {
	entries, err := os.ReadDir(filepath.Join(s.StateDir, "runs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []int
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil && strconv.Itoa(n) == entry.Name() {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Load returns the runs, oldest first. With an error, it still returns those that it could read.
func (s Store) Load() ([]*model.Record, error) {
	numbers, err := s.numbers()
	errs := []error{err}
	var records []*model.Record
	for _, number := range numbers {
		record, err := readRecord(s.dir(number))
		errs = append(errs, err)
		if record == nil {
			continue
		}
		if earlier := model.Unfinished(records); earlier != nil {
			earlier.Outcome = model.OutcomeSuperseded
		}
		records = append(records, record)
	}
	return records, errors.Join(errs...)
}

// Unfinished returns the run that is under way or was interrupted, or nil if there is none that can be read.
func (s Store) Unfinished() *model.Record {
	records, _ := s.Load()
	return model.Unfinished(records)
}

// readRecord returns nil for a directory that was never completed, or is half deleted.
func readRecord(dir string) (*model.Record, error) {
	path := filepath.Join(dir, recordName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r := &model.Record{}
	err = json.Unmarshal(data, r)
	switch {
	case r.Format > model.RecordFormat:
		return nil, fmt.Errorf("%s has format %d, from a newer kubestep; this one reads up to %d",
			path, r.Format, model.RecordFormat)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case r.Format < 1 || slices.Contains(r.Steps, nil):
		return nil, fmt.Errorf("%s is not the record of a run", path)
	}
	r.Dir = dir
	if r.Format == 1 {
		migrateFormat1(r, data)
	}
	for _, b := range backupsOf(r) {
		data, err := os.ReadFile(b.path)
		if err != nil && (!b.optional || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		*b.data = data
	}
	for _, step := range r.Steps {
		if path := filepath.Join(r.ManifestsDir, step.File); step.File != "" {
			step.Before, step.After = model.Parse(path, step.Before.Data), model.Parse(path, step.After.Data)
		}
	}
	return r, nil
}

// migrateFormat1 reads the one field that format 2 has replaced.
func migrateFormat1(r *model.Record, data []byte) {
	var old struct{ ClusterWorked bool }
	if json.Unmarshal(data, &old) == nil && old.ClusterWorked {
		r.Worked = []manifest.Component{manifest.APIServer, manifest.ControllerManager, manifest.Scheduler}
	}
	r.Format = model.RecordFormat
}

// A backup is the copy of one side of a step's manifest, or of another file that the step changes.
type backup struct {
	path string
	data *[]byte
	// optional is for a step that adds or removes the file, and so lacks one side.
	optional bool
}

func backupsOf(r *model.Record) []backup {
	var all []backup
	for _, step := range r.Steps {
		if step.File != "" {
			all = append(all,
				backup{r.BeforePath(step), &step.Before.Data, step.From == ""},
				backup{r.AfterPath(step), &step.After.Data, step.To == ""})
		}
		for i := range step.Files {
			before, after := r.FilePaths(step, i)
			all = append(all, backup{before, &step.Files[i].Before, true}, backup{after, &step.Files[i].After, false})
		}
	}
	return all
}

// Create sets a record's ID and makes it durable, after everything that it refers to.
func (s Store) Create(r *model.Record) error {
	numbers, err := s.numbers()
	if err != nil {
		return err
	}
	number := slices.Max(append(numbers, 0)) + 1
	r.ID, r.Dir = strconv.Itoa(number), s.dir(number)
	for _, dir := range []string{s.StateDir, filepath.Dir(r.Dir), r.Dir} {
		if err := disk.MakeDir(s.FS, dir); err != nil {
			return err
		}
	}
	note := backup{path: r.RestoreNotePath(), data: new(restoreNote(r))}
	for _, b := range append(backupsOf(r), note) {
		if *b.data == nil {
			continue
		}
		if err := errors.Join(s.FS.Create(b.path, *b.data, ""), s.FS.Sync(b.path)); err != nil {
			return err
		}
	}
	if err := s.FS.Sync(r.Dir); err != nil {
		return err
	}
	return s.Save(r)
}

// Save replaces a record on disk, durably and in one step.
func (s Store) Save(r *model.Record) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = disk.Replace(s.FS, filepath.Join(r.Dir, recordName), append(data, '\n'), nil)
	}
	if err != nil {
		return fmt.Errorf("recording the run: %w", err)
	}
	return nil
}
