package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"kubestep/cluster"
	"kubestep/internal/disk"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/node/standin"
	"kubestep/upgrade/model"
)

// A standInStep proves the new API server as a second pod, and has that serve while the real one is replaced.
// A run that is resumed in the middle of the replacement ends it without one.
type standInStep struct{ *apiServerStep }

func (s *standInStep) Apply(ctx context.Context) error {
	if s.stopRedirect != nil {
		s.state.EarlierStandIn = true
	} else if s.state.Phase == model.NotBegun || s.state.Phase == model.Preparing {
		if err := s.Pods.Recorder.Advance(s.state, model.Preparing); err != nil {
			return err
		}
		// The stand-in reads the same files as the real pod, so they change before it starts.
		if len(s.writtenFiles()) > 0 {
			s.state.Wrote = true
			if err := s.Pods.Recorder.Save(); err != nil {
				return err
			}
			if err := s.writeFiles(); err != nil {
				return err
			}
		}
		err := s.startStandIn(ctx, s.state.Before, s.state.After)
		if err := s.withoutOptionalStandIn(ctx, s.state, err); err != nil {
			return err
		}
	}
	return s.apiServerStep.Apply(ctx)
}

func (s *standInStep) Undo(ctx context.Context) error {
	defer s.RemoveStandIn(ctx) // it serves during the undo too
	return s.apiServerStep.Undo(ctx)
}

// A standInError is a stand-in's failure that says nothing about the change.
type standInError struct{ cause error }

func (e *standInError) Error() string { return e.cause.Error() }

// withoutOptionalStandIn lets a step go on after a standInError, unless the operator has insisted on a stand-in.
func (f *Factory) withoutOptionalStandIn(ctx context.Context, state *model.StepState, err error) error {
	if !model.Is[*standInError](err) || !state.StandInOptional || ctx.Err() != nil {
		return err
	}
	f.Progress.Noticef("the step goes on without a stand-in: %v", err)
	f.RemoveStandIn(ctx)
	state.StandInOptional, state.EarlierStandIn = false, true // no new manifest has served
	return nil
}

// startStandIn starts a copy of a manifest, and sends it the new connections for the running API server.
func (f *Factory) startStandIn(ctx context.Context, running, from manifest.File, etcdServers ...string) error {
	f.RemoveStandIn(ctx)
	port, err := standin.FreePort()
	if err != nil {
		return err
	}
	link, target := f.standInPaths()
	file, err := standin.Manifest(from, link, port, etcdServers...)
	if err != nil {
		return err
	}
	create := func() error { return f.createStandIn(ctx, file, target) }
	err = f.Pods.StartStandIn(ctx, file, f.apiServerChecks(file), create)
	if failure, ok := errors.AsType[*model.Failure](err); ok && failure.File == model.StandInFile {
		failure.File, failure.Reason = "", failure.Pod+": "+failure.Reason
		failure.Hint = cmp.Or(failure.Hint, "if the fault is only the stand-in's, pass --stand-in=false")
	}
	if err != nil {
		return err
	}
	service, err := f.connectService()
	if err != nil {
		return err
	}
	stopSteering, err := f.Node.Steer(ctx, running, file)
	if err != nil {
		return &standInError{fmt.Errorf("sending connections to the stand-in: %w", err)}
	}
	renewal := retry.Start(ctx, service.RenewHold)
	f.standIn = file
	f.stopRedirect = func() {
		_ = renewal.Stop() // with other API servers, the address is never missed
		stopSteering()
	}
	f.Progress.Activityf("new connections go to the stand-in")
	return nil
}

// createStandIn links the manifest from a directory that a reboot empties, so that no stand-in outlives one.
func (f *Factory) createStandIn(ctx context.Context, file manifest.File, target string) error {
	fs := f.Pods.Dir.FS
	if err := disk.MakeDir(fs, f.Outside.RunDir); err != nil {
		return err
	}
	if err := disk.Replace(fs, target, file.Data, nil); err != nil {
		return err
	}
	if err := fs.Symlink(target, file.Path); err != nil {
		return err
	}
	service, err := f.connectService()
	if err != nil {
		return err
	}
	return cmp.Or(fs.Sync(f.Pods.Dir.Path), service.Hold(ctx))
}

func (f *Factory) standInPaths() (link, target string) {
	return filepath.Join(f.Pods.Dir.Path, model.StandInFile), filepath.Join(f.Outside.RunDir, model.StandInFile)
}

func (f *Factory) connectService() (Service, error) {
	return f.Outside.ConnectService(cmp.Or(f.Options.Kubeconfig, cluster.AdminKubeconfig), cluster.ServerURL(f.manifests()))
}

func (f *Factory) releaseService(ctx context.Context, limit time.Duration) error {
	service, err := f.connectService()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return service.Release(ctx)
}

// CleanUp ends every run: one that died may have left a stand-in, or only its hold on the Service.
func (f *Factory) CleanUp(ctx context.Context, clusterWorks bool) {
	f.RemoveStandIn(ctx)
	if clusterWorks && f.API != nil && ctx.Err() == nil {
		_ = f.releaseService(ctx, time.Second) // a hold that stays names this node's own address, and the next run releases it
	}
}

// StopSteering implements engine.StepFactory.
func (f *Factory) StopSteering() {
	if f.stopRedirect != nil {
		f.stopRedirect()
		f.stopRedirect = nil
	}
}

// StopStandIn implements engine.StepFactory.
func (f *Factory) StopStandIn() {
	if link, _ := f.standInPaths(); f.stopRedirect == nil && disk.Exists(link) {
		_ = disk.Delete(f.Pods.Dir.FS, link) // RemoveStandIn tries again, and reports an error
	}
}

// RemoveStandIn removes a stand-in, of this run or of one that died. Nothing here fails a run.
func (f *Factory) RemoveStandIn(ctx context.Context) {
	f.removeStandInPod(ctx, func() error { return f.releaseService(ctx, 15*time.Second) })
}

// removeUnusedStandIn removes the stand-in of an earlier step, or of a run that died. It leaves the hold on the Service
// to CleanUp, because the API may be down.
func (f *Factory) removeUnusedStandIn(ctx context.Context) {
	if f.stopRedirect == nil {
		f.removeStandInPod(ctx, func() error { return nil })
	}
}

func (f *Factory) removeStandInPod(ctx context.Context, before func() error) {
	f.StopSteering()
	link, target := f.standInPaths()
	if !disk.Exists(link) && !disk.Exists(target) || ctx.Err() != nil {
		return
	}
	f.Progress.Activityf("removing the stand-in")
	file, fs := manifest.Read(target), f.Pods.Dir.FS
	errs := []error{before(), disk.Delete(fs, link)}
	if file.Pod != nil && !disk.Exists(link) {
		err := f.Pods.AwaitStandInRemoval(ctx, file)
		if model.Is[*model.Failure](err) {
			return // the next observation reports that pod again, and CleanUp finishes the removal
		}
		errs = append(errs, err)
	}
	errs = append(errs, fs.Remove(target)) // last, so that a run which dies meanwhile waits again
	if err := errors.Join(errs...); err != nil && ctx.Err() == nil {
		f.Progress.Noticef("removing the stand-in: %v", err)
	}
}
