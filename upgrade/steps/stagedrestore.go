package steps

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// A stageStep is what the steps of a restore in stages have in common.
//
// The whole control plane's manifests are hidden while the data is replaced. An interim label would not do: it lets the
// old API server start again by itself, and write to the restored data.
type stageStep struct {
	*Factory
	state *model.StepState
	// pods are the steps that start the control plane again, with etcd's first.
	pods   []*model.StepState
	paths  model.RestorePaths
	access etcd.Access
}

func (f *Factory) newStageStep(state *model.StepState) engine.Step {
	s := stageStep{Factory: f, state: state}
	s.pods = slices.DeleteFunc(slices.Clone(f.Record.Steps), func(s *model.StepState) bool { return s.Action != model.ActionStart })
	s.paths, s.access, _ = f.Record.RestorePaths(s.pods[0]) // the plan has refused a manifest that names no data directory
	switch {
	case state.Action == model.ActionUnpack:
		return &unpackStep{s}
	case state.Action == model.ActionStopAll:
		return &stopAllStep{s}
	case state.Action == model.ActionReplaceData:
		return &replaceDataStep{s}
	case state.Component == manifest.Etcd:
		return &awaitMemberStep{s}
	}
	return &startStep{s}
}

func (s *stageStep) Traits() engine.Traits         { return engine.Traits{UndoneWithRun: true} }
func (s *stageStep) Check(context.Context) error   { return nil }
func (s *stageStep) Prepare(context.Context) error { return nil }
func (s *stageStep) Verify(context.Context) error  { return nil }

func (s *stageStep) hiddenPath(pod *model.StepState) string {
	return filepath.Join(s.Record.ManifestsDir, model.HiddenName(pod.File))
}

// stop hides manifests, clients first, and waits until their pods have gone.
func (s *stageStep) stop(ctx context.Context, pods []*model.StepState) error {
	s.Record.Restore.ManifestsHidden = true
	if err := s.Pods.Recorder.Save(); err != nil {
		return err
	}
	var files []manifest.File
	for _, pod := range slices.Backward(pods) {
		if err := s.Pods.Dir.Hide(pod.Before, s.hiddenPath(pod)); err != nil {
			return err
		}
		files = append(files, pod.Before)
	}
	return s.Pods.AwaitRemovalOfAll(ctx, files)
}

// unhide gives the kubelet a manifest again, unless it has it. It never overwrites an edit of the hidden file.
func (s *stageStep) unhide(ctx context.Context, pod *model.StepState, file manifest.File) error {
	hidden := s.hiddenPath(pod)
	if !disk.Exists(hidden) {
		return writeError(pod.File, s.Pods.Dir.FS.Sync(s.Record.ManifestsDir)) // whoever renamed it may have died before syncing
	}
	found, _ := model.WithoutInterimLabel(model.Parse(file.Path, s.Outside.ReadFile(hidden).Data))
	if !model.SameContent(found, pod.Before) && !model.SameContent(found, pod.After) {
		if !s.state.Undoing() {
			return &model.ResumableError{Err: fmt.Errorf("%s has been edited, and the restore would overwrite that", hidden),
				Hint: "copy " + s.Record.BeforePath(pod) + " over it, and make your change after the restore"}
		}
		file = found
	}
	s.Pods.ForgetExited(ctx, pod.Pod)
	return s.Pods.Dir.Unhide(file, hidden)
}

// unhideAll ends the time in which only this run can bring the control plane back.
func (s *stageStep) unhideAll(ctx context.Context, content func(*model.StepState) manifest.File) error {
	for _, pod := range s.pods {
		if s.state.Undoing() && disk.Exists(pod.Before.Path) {
			continue // it was never hidden, or someone has put another in its place
		}
		if err := s.unhide(ctx, pod, content(pod)); err != nil {
			return err
		}
	}
	s.Record.Restore.ManifestsHidden = false
	return s.Pods.Recorder.Save()
}

// An unpackStep builds this member's data beside the present one.
type unpackStep struct{ stageStep }

func (s *unpackStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Preparing); err != nil {
		return err
	}
	s.Progress.Activityf("unpacking the snapshot")
	return s.Outside.Etcd.RestoreMember(ctx, s.state.Source, s.access, s.paths.Staging, &s.Record.Restore.ClusterRestore)
}

// Undo deletes only what it has unpacked, and only if that is not in use.
func (s *unpackStep) Undo(context.Context) error {
	if others, _ := filepath.Glob(filepath.Join(s.paths.Staging, "*-member*")); len(others) > 0 {
		s.Progress.Noticef("%s holds data of etcd's; delete it when it is no longer needed", s.paths.Staging)
	} else if err := disk.Delete(s.Pods.Dir.FS, s.paths.Staging); err != nil {
		s.Progress.Noticef("the unpacked snapshot could not be deleted: %v", err)
	}
	return nil
}

// A stopAllStep stops this node's control plane.
type stopAllStep struct{ stageStep }

func (s *stopAllStep) Check(context.Context) error {
	if !disk.Exists(s.paths.Staged) {
		return &model.ResumableError{Err: fmt.Errorf("the unpacked snapshot, %s, is gone", s.paths.Staged),
			Hint: "run `kubestep rollback`, and then `kubestep etcd restore FILE --stage prepare` again"}
	}
	return nil
}

func (s *stopAllStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Stopping); err != nil {
		return err
	}
	s.removeUnusedStandIn(ctx) // it would go on serving the old data from its cache
	return s.stop(ctx, s.pods)
}

// Undo can prove the pods only on a cluster of one member. Otherwise they wait for the other nodes.
func (s *stopAllStep) Undo(ctx context.Context) error {
	if err := s.unhideAll(ctx, func(pod *model.StepState) manifest.File { return pod.Before }); err != nil {
		return &model.ResumableError{Err: err}
	}
	if len(s.Record.Restore.Members) > 1 {
		s.Progress.Noticef("this node has its earlier manifests and data again, but its pods have not been checked; " +
			"run `kubestep rollback` on the other nodes too, and then `kubestep status`")
		return nil
	}
	for _, pod := range s.pods {
		if file, _ := s.manifests().Named(pod.File); pod.WasUp && file.Pod != nil {
			if err := s.Pods.VerifyUnchanged(ctx, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// A replaceDataStep starts etcd on the snapshot's data. It cannot become healthy before most members have done that.
type replaceDataStep struct{ stageStep }

func (s *replaceDataStep) Check(ctx context.Context) error {
	if s.state.Begun() {
		return nil
	}
	if err := s.Outside.Etcd.CheckOthersStopped(ctx, s.access, s.Record.Restore.ClusterRestore); err != nil {
		return &model.ResumableError{Err: fmt.Errorf("%w; this node's data has not been replaced", err),
			Hint: "first run --stage stop on every node"}
	}
	if !disk.Exists(s.paths.Staged) {
		return fmt.Errorf("the unpacked snapshot, %s, is gone; this node's data has not been replaced", s.paths.Staged)
	}
	return nil
}

func (s *replaceDataStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Starting); err != nil {
		return err
	}
	if disk.Exists(s.paths.Staged) {
		if err := s.stop(ctx, s.pods); err != nil {
			return err
		}
	}
	s.Progress.Activityf("replacing etcd's data")
	if err := s.moveData(s.paths, s.paths.Staged, s.paths.Old); err != nil {
		return &model.WriteError{File: "etcd's data directory", Err: err}
	}
	return s.unhide(ctx, s.pods[0], s.pods[0].After)
}

func (s *replaceDataStep) Undo(ctx context.Context) error {
	if disk.Exists(s.paths.Staged) && !disk.Exists(s.paths.Old) {
		return writeError("etcd's data directory", s.moveData(s.paths, s.paths.Old, s.paths.Staged)) // which only syncs
	}
	if err := s.stop(ctx, s.pods[:1]); err != nil {
		return &model.ResumableError{Err: err}
	}
	inPlace, hadData := !disk.Exists(s.paths.Staged), disk.Exists(s.paths.Old)
	// With other members, this node's API server must not start on the restored data, since its writes would reach theirs.
	if inPlace && (!hadData && len(s.Record.Restore.Members) == 1 || s.Outside.Etcd.Data.ReadData(s.access.Member).HasWrites) {
		if err := s.unhideAll(ctx, func(pod *model.StepState) manifest.File { return pod.After }); err != nil {
			return &model.ResumableError{Err: err}
		}
		return &model.IrreversibleError{Hint: fixByEditHint,
			Reason: "etcd keeps the restored data, because clients have written to it or this node had no data before the restore"}
	}
	if !hadData {
		return writeError("etcd's data directory", disk.Move(s.Pods.Dir.FS, s.paths.Live, s.paths.Staged))
	}
	return writeError("etcd's data directory", s.moveData(s.paths, s.paths.Old, s.paths.Staged))
}

// An awaitMemberStep proves etcd on the restored data.
type awaitMemberStep struct{ stageStep }

func (s *awaitMemberStep) Traits() engine.Traits {
	if s.Record.HidesManifests() {
		return engine.Traits{Manifest: s.state.File, UndoneWithRun: true}
	}
	return (&startStep{s.stageStep}).Traits()
}

func (s *awaitMemberStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Starting); err != nil {
		return err
	}
	s.Progress.Activityf("waiting for etcd to have a quorum on the restored data")
	// The kubelet may be backing off from a member that had waited too long for the others.
	err := retry.For(ctx, min(s.Options.Timeout, 2*time.Minute), func(ctx context.Context) error {
		return s.Outside.Etcd.Rejoined(ctx, s.access, s.state.Version, s.Record.Restore.Revision)
	})
	if err != nil {
		return &model.ResumableError{Err: fmt.Errorf("%w; the API server has not been started on this node", err),
			Hint: "check that --stage replace has ended on every node; `kubestep doctor` shows etcd's log"}
	}
	return nil
}

func (s *awaitMemberStep) Verify(ctx context.Context) error {
	if err := s.Pods.VerifyUnchanged(ctx, s.state.After); err != nil {
		return err
	}
	if disk.Exists(s.paths.Old) {
		s.Progress.Noticef("etcd's earlier data is kept in %s; delete %s when it is no longer needed", s.paths.Old, s.paths.Staging)
	}
	return nil
}

func (s *awaitMemberStep) Undo(context.Context) error { return nil } // the undo of the data's step stops it

// A startStep proves a Kubernetes component on the restored data. The first one unhides them all, so that the run can end.
type startStep struct{ stageStep }

func (s *startStep) Traits() engine.Traits {
	if s.Record.HidesManifests() {
		return engine.Traits{Manifest: s.state.File}
	}
	return engine.Traits{Manifest: s.state.File, Irreversible: restoredDataInUse(s.paths)}
}

func (s *startStep) Apply(ctx context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Starting); err != nil {
		return &model.ResumableError{Err: err}
	}
	if err := s.unhideAll(ctx, func(pod *model.StepState) manifest.File { return pod.After }); err != nil {
		return &model.ResumableError{Err: err}
	}
	return nil
}

func (s *startStep) Verify(ctx context.Context) error {
	var checks staticpod.Checks
	if s.state.Component == manifest.APIServer && s.API != nil {
		_ = s.API.Reload(cluster.ServerURL(s.manifests())) // its address was unknown while its manifest was hidden
		checks = s.apiServerChecks(s.state.After)
	}
	return s.Pods.VerifyWith(ctx, s.state.After, checks)
}

func (s *startStep) Undo(context.Context) error { return nil } // the undo of the data's step decides
