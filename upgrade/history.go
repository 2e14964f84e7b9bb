package upgrade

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
)

const recordName = "run.json"

// History returns the runs kept under a state directory, oldest first. With an
// error, it still gives those that it could read.
func History(stateDir string) ([]Run, error) {
	records, err := history{stateDir: stateDir}.load()
	runs := make([]Run, len(records))
	for i, r := range records {
		runs[i] = r.run()
	}
	return runs, err
}

// history is the runs on disk. A run exists from the moment its run.json does.
type history struct {
	fs       disk.FS
	stateDir string
}

func (h history) dir(number int) string {
	return filepath.Join(h.stateDir, "runs", strconv.Itoa(number))
}

func (h history) numbers() ([]int, error) {
	entries, err := os.ReadDir(filepath.Join(h.stateDir, "runs"))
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

func (h history) load() ([]*record, error) {
	numbers, err := h.numbers()
	errs := []error{err}
	var records []*record
	for _, number := range numbers {
		r, err := readRecord(h.dir(number))
		if errs = append(errs, err); r == nil {
			continue
		}
		if n := len(records); n > 0 && records[n-1].Unfinished() {
			records[n-1].Outcome = OutcomeSuperseded
		}
		records = append(records, r)
	}
	return records, errors.Join(errs...)
}

// readRecord returns nil for a directory that was never completed, or is half pruned.
func readRecord(dir string) (*record, error) {
	path := filepath.Join(dir, recordName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r := &record{}
	err = json.Unmarshal(data, r)
	switch {
	case r.Format > recordFormat:
		return nil, fmt.Errorf("%s has format %d, from a newer kubestep; this one reads up to %d", path, r.Format, recordFormat)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case r.Format < 1 || slices.Contains(r.Tasks, nil):
		return nil, fmt.Errorf("%s is not the record of a run", path)
	}
	r.Dir = dir
	for _, b := range r.backups() {
		// Only a step that adds or removes a manifest lacks one side.
		if *b.data, err = os.ReadFile(b.path); err != nil && (!b.optional || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
	}
	return r, nil
}

// A backup is one side of one step's manifest.
type backup struct {
	path     string
	data     *[]byte
	optional bool
}

func (r *record) backupPath(t *task, side string) string {
	return filepath.Join(r.Dir, fmt.Sprintf("%d-%s-%s", slices.Index(r.Tasks, t)+1, side, t.File))
}

func (r *record) backups() []backup {
	var all []backup
	for _, t := range r.Tasks {
		if t.File != "" {
			all = append(all,
				backup{r.backupPath(t, "before"), &t.Before, t.From == ""},
				backup{r.backupPath(t, "after"), &t.After, t.To == ""})
		}
	}
	return all
}

// create returns a record its ID and makes it durable, after everything that it refers to.
func (h history) create(r *record) error {
	numbers, err := h.numbers()
	if err != nil {
		return err
	}
	number := slices.Max(append(numbers, 0)) + 1
	r.ID, r.Dir = strconv.Itoa(number), h.dir(number)
	for _, dir := range []string{h.stateDir, filepath.Dir(r.Dir), r.Dir} {
		if err := disk.MakeDir(h.fs, dir); err != nil {
			return err
		}
	}
	for _, b := range append(r.backups(), backup{path: filepath.Join(r.Dir, restoreNoteName), data: new(restoreNote(r))}) {
		if *b.data == nil {
			continue
		}
		if err := errors.Join(h.fs.Create(b.path, *b.data, ""), h.fs.Sync(b.path)); err != nil {
			return err
		}
	}
	if err := h.fs.Sync(r.Dir); err != nil {
		return err
	}
	return h.save(r)
}

func (h history) save(r *record) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = disk.Replace(h.fs, filepath.Join(r.Dir, recordName), append(data, '\n'), nil)
	}
	if err != nil {
		return fmt.Errorf("recording the run: %w", err)
	}
	return nil
}

// prune keeps the newest runs, the last good one, and any that it cannot read.
func (h history) prune(keep int) error {
	numbers, err := h.numbers()
	if err != nil {
		return err
	}
	sawGood := false
	for _, number := range slices.Backward(numbers) {
		r, err := readRecord(h.dir(number))
		if err != nil {
			continue
		}
		if r != nil {
			good := r.Outcome == OutcomeDone && slices.ContainsFunc(r.Tasks, func(t *task) bool { return t.Action == ActionSwap })
			lastGood := good && !sawGood
			sawGood = sawGood || good
			if keep--; keep >= 0 || lastGood {
				continue
			}
		}
		if err := disk.Delete(h.fs, filepath.Join(h.dir(number), recordName)); err != nil {
			return err
		}
		if err := disk.Delete(h.fs, h.dir(number)); err != nil {
			return err
		}
	}
	return nil
}
