package steps

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"

	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// A restoreStep replaces the data of a single etcd member with a snapshot.
// It never deletes a data directory that a client has written to.
type restoreStep struct{ etcdStep }

func (s *restoreStep) Traits() engine.Traits {
	traits := s.etcdStep.Traits()
	if s.state.Result == model.Done {
		traits.Irreversible = s.restoredDataInUse()
	}
	return traits
}

func (s *restoreStep) restoredDataInUse() *model.IrreversibleError {
	paths, _, _ := s.Record.RestorePaths(s.state)
	return restoredDataInUse(paths)
}

func restoredDataInUse(paths model.RestorePaths) *model.IrreversibleError {
	return &model.IrreversibleError{
		Reason: "the cluster may have written to the restored data",
		Hint: "`kubestep doctor` says why a pod is down, and `kubestep etcd restore FILE` restores another snapshot; " +
			"the data from before this restore is kept in " + paths.Old,
	}
}

// Check makes sure that the cluster still has one member, which the plan found.
func (s *restoreStep) Check(ctx context.Context) error {
	paths, access, err := s.Record.RestorePaths(s.state)
	if err != nil || s.state.Wrote && !disk.Exists(paths.Staged) {
		return err
	}
	if members, _ := s.Outside.Etcd.Inspect(ctx, access); members.Source == etcd.FromMembers && len(members.Members) > 1 {
		return fmt.Errorf("etcd now has %d members, which must be restored together, in stages", len(members.Members))
	}
	return nil
}

func (s *restoreStep) Apply(ctx context.Context) error {
	state := s.state
	paths, access, err := s.Record.RestorePaths(state)
	if err != nil {
		return err
	}
	if unpacked := state.Wrote || state.Phase == model.Stopping && disk.Exists(paths.Staged); !unpacked {
		if err := s.Pods.Recorder.Advance(state, model.Preparing); err != nil {
			return err
		}
		s.Progress.Activityf("unpacking the snapshot")
		if err := s.Outside.Etcd.Restore(ctx, state.Source, access, paths.Staging); err != nil {
			return err
		}
	}
	return s.exchangeData(ctx, staticpod.Forward(state), paths, paths.Staged, paths.Old)
}

func (s *restoreStep) Verify(ctx context.Context) error {
	if err := s.verify(ctx, staticpod.Forward(s.state)); err != nil {
		return err
	}
	if paths, _, _ := s.Record.RestorePaths(s.state); disk.Exists(paths.Old) {
		s.Progress.Noticef("etcd's earlier data is kept in %s; delete %s when it is no longer needed", paths.Old,
			paths.Staging)
	}
	return nil
}

func (s *restoreStep) Undo(ctx context.Context) error {
	state := s.state
	paths, _, err := s.Record.RestorePaths(state)
	switch {
	case err != nil:
		return err
	case state.Wrote && !disk.Exists(paths.Old) && !disk.Exists(paths.Staged) && state.Phase != model.UndoStarting:
		return s.keepRestoredData(paths,
			&model.IrreversibleError{Reason: "there was no earlier data to go back to", Hint: fixByEditHint})
	case RestoredDataHasWrites(s.Outside.Etcd, s.Record, state):
		return s.keepRestoredData(paths, s.restoredDataInUse())
	}
	back := staticpod.Backward(state)
	err = s.exchangeData(ctx, back, paths, paths.Old, paths.Staged)
	if refusal, ok := errors.AsType[*model.IrreversibleError](err); ok {
		return s.keepRestoredData(paths, refusal)
	}
	if err != nil {
		return s.resumableWhileHidden(paths, err)
	}
	if err := s.verify(ctx, back); err != nil {
		return err
	}
	if others, _ := filepath.Glob(filepath.Join(paths.Staging, unexpectedData+"*")); len(others) > 0 {
		s.Progress.Noticef("%s holds data that etcd created during the restore; delete it when it is no longer needed",
			paths.Staging)
	} else if err := disk.Delete(s.Pods.Dir.FS, paths.Staging); err != nil {
		s.Progress.Noticef("the unpacked snapshot could not be deleted: %v", err)
	}
	return nil
}

// RestoredDataHasWrites reports whether a restore has put its data in place, and a client has written to that since.
func RestoredDataHasWrites(e Etcd, record *model.Record, state *model.StepState) bool {
	paths, access, _ := record.RestorePaths(state)
	hasWrites := disk.Exists(paths.Old) && !disk.Exists(paths.Staged) && e.Data.ReadData(access.Member).HasWrites
	slog.Debug("checked the restored data for writes", "hasWrites", hasWrites)
	return hasWrites
}

// keepRestoredData gives up an undo, and lets etcd run on the restored data.
func (s *restoreStep) keepRestoredData(paths model.RestorePaths, refusal *model.IrreversibleError) error {
	if disk.Exists(paths.HiddenManifest) {
		if err := s.Pods.Dir.Unhide(s.state.After, paths.HiddenManifest); err != nil {
			return err
		}
	}
	return refusal
}

// resumableWhileHidden keeps a run unfinished for as long as etcd has no manifest.
func (s *restoreStep) resumableWhileHidden(paths model.RestorePaths, err error) error {
	if !disk.Exists(paths.HiddenManifest) || model.Is[*model.EditedError](err) {
		return err
	}
	return &model.ResumableError{Err: err, Hint: "etcd is down, and its manifest is at " + paths.HiddenManifest}
}

// exchangeData moves the live data to aside, and incoming into its place, while etcd's manifest is hidden from the
// kubelet. An interim manifest would not do: an etcd that starts between the two renames creates an empty cluster.
func (s *restoreStep) exchangeData(
	ctx context.Context, r staticpod.Replacement, paths model.RestorePaths, incoming, aside string,
) error {
	if !disk.Exists(incoming) && !disk.Exists(paths.HiddenManifest) {
		return s.Pods.Dir.Write(r.To, nil)
	}
	r.KeepsPod, r.InterimBases = false, nil
	if err := s.Pods.Begin(r); err != nil {
		return err
	}
	if err := s.pauseAPIServer(ctx, r); err != nil {
		return err
	}
	if err := s.Pods.Dir.Hide(r.To, paths.HiddenManifest); err != nil {
		return err
	}
	if err := s.Pods.AwaitRemoval(ctx, r); err != nil {
		return err
	}
	if r.Undo && RestoredDataHasWrites(s.Outside.Etcd, s.Record, s.state) {
		return s.restoredDataInUse()
	}
	if err := s.Pods.RecordOldContainers(ctx, r); err != nil {
		return err
	}
	s.Progress.Activityf("replacing etcd's data")
	if err := s.moveData(paths, incoming, aside); err != nil {
		return &model.WriteError{File: "etcd's data directory", Err: err}
	}
	return s.Pods.Dir.Unhide(r.To, paths.HiddenManifest)
}

// unexpectedData begins the name of data that etcd created because someone started it between the two renames.
const unexpectedData = "unexpected-member-"

// moveData can be repeated, and overwrites nothing.
func (f *Factory) moveData(paths model.RestorePaths, incoming, aside string) error {
	fs := f.Pods.Dir.FS
	if disk.Exists(incoming) && disk.Exists(paths.Live) {
		for n := 1; disk.Exists(aside); n++ {
			aside = filepath.Join(paths.Staging, unexpectedData+strconv.Itoa(n))
		}
		if err := disk.Move(fs, paths.Live, aside); err != nil {
			return err
		}
	}
	if disk.Exists(incoming) {
		return disk.Move(fs, incoming, paths.Live)
	}
	// Whoever made the renames may have died before syncing.
	return errors.Join(fs.Sync(paths.Staging), fs.Sync(filepath.Dir(paths.Live)))
}
