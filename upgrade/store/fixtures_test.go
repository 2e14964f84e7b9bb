package store

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func newStore(t *testing.T) Store { return Store{FS: disk.OS{}, StateDir: t.TempDir()} }

// create adds runs to a store, and returns all that it then holds.
func create(t *testing.T, s Store, records ...*model.Record) []*model.Record {
	t.Helper()
	for _, r := range records {
		check(t, s.Create(r))
	}
	return load(t, s)
}

func load(t *testing.T, s Store) []*model.Record {
	t.Helper()
	records, err := s.Load()
	check(t, err)
	return records
}

func run(outcome model.Outcome, steps ...*model.StepState) *model.Record {
	return &model.Record{Format: model.RecordFormat, Summary: model.Summary{Outcome: outcome}, Steps: steps}
}

// swap returns a finished step that moved a component from one version to another.
func swap(component manifest.Component, from, to string) *model.StepState {
	image := func(version string) string { return fmt.Sprintf("registry.k8s.io/%s:%s", component, version) }
	return &model.StepState{
		Step: model.Step{
			Component: component, File: string(component) + ".yaml", Action: model.ActionSwap, Result: model.Done,
			From: image(from), To: image(to), Before: holding(from), After: holding(to),
		},
		Version: version(to), Phase: model.Ended, Wrote: true,
	}
}

// restoreFrom returns a step that restores a snapshot, with nothing else that a real one has.
func restoreFrom(snapshot string) *model.StepState {
	return &model.StepState{Step: model.Step{Component: manifest.Etcd, Action: model.ActionRestore}, Source: snapshot}
}

// addSnapshot puts a snapshot in a run's directory, and returns its path.
func addSnapshot(t *testing.T, r *model.Record) string {
	t.Helper()
	path := r.SnapshotPath(r.Steps[0])
	write(t, path, "snapshot")
	return path
}

func holding(text string) manifest.File { return manifest.File{Data: []byte(text)} }

func version(text string) manifest.Version {
	v, err := manifest.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
