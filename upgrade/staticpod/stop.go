package staticpod

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// A stopGoal says how far a pod's termination must have come.
type stopGoal int

const (
	// untilGone waits until the kubelet can start a successor at once.
	untilGone stopGoal = iota
	// untilExited waits only until the pod's processes have ended.
	untilExited
)

// stopViaLabel has the kubelet stop a pod, while its manifest stays one that works.
// If the interim pod starts, the other label stops that in turn.
func (p *Replacer) stopViaLabel(ctx context.Context, r Replacement, goal stopGoal) error {
	o, err := p.Look(ctx)
	if err != nil {
		return err
	}
	base, ok := model.InterimBase(r.InterimBases...)
	if !ok || !isPresent(o, r.State.Pod) {
		return nil
	}
	old, labelOnDisk := p.Dir.read(base.Name())
	if old.Pod == nil {
		old = base
	}
	labels := watch.InterimLabels()
	first := max(0, slices.Index(labels, labelOnDisk))
	// After three tries the new manifest is written anyway. At worst the kubelet then delays the pod by 10 to 15 s.
	for try := range 3 {
		label := labels[(first+try)%len(labels)]
		interim, ok := model.WithInterimLabel(base, label)
		if !ok {
			return nil
		}
		timer := p.timerForStop(ctx, old)
		if err := p.write(ctx, r, interim); err != nil {
			return err
		}
		state, err := p.awaitTermination(ctx, r.State.Pod, timer, label, goal)
		if state != watch.Replaced {
			return err
		}
	}
	return nil
}

// awaitTermination follows the pod that a timer was made for, whose manifest now has an interim label or is gone.
// It returns Gone, Replaced if the interim pod has started, or Waiting if the kubelet stops no pod.
func (p *Replacer) awaitTermination(
	ctx context.Context, pod string, timer *shutdownTimer, label string, goal stopGoal,
) (watch.State, error) {
	termination, old := watch.NewTermination(pod, label), timer.file
	limit := model.GracePeriod(old) + p.Timeout
	sync := newKubeletSyncCheck(old, 10*time.Second)
	p.Progress.Activityf("stopping %s", PodName(old))
	for start := time.Now(); ; {
		o, err := p.Observe(ctx, timer.probed()...)
		if err != nil {
			return watch.Waiting, err
		}
		verdict := termination.Observe(o)
		allExited := o.Err == "" && len(running(o, pod, anyContainer)) == 0
		switch {
		case verdict.State != watch.Waiting:
			return verdict.State, nil
		case allExited && goal == untilExited:
			return watch.Gone, nil
		case p.checkKubeletSync(ctx, sync):
			return watch.Waiting, nil
		case time.Since(start) > limit:
			return watch.Waiting, fmt.Errorf("%w after %s waiting for the old pod to go; last seen: %s", errTimedOut,
				limit, verdict.Reason)
		case allExited:
			p.Progress.Activityf("waiting for the kubelet to remove the old pod")
		}
		leaving := running(o, pod, func(p watch.Pod, _ watch.Container) bool { return label == "" || p.Interim != label })
		p.Node.Wait(ctx, min(waitLimit(verdict), p.killAfterShutdownTimeout(ctx, timer, leaving)))
	}
}

// AwaitRemoval waits until a pod whose manifest has gone runs nothing.
func (p *Replacer) AwaitRemoval(ctx context.Context, r Replacement) error {
	state, err := p.awaitTermination(ctx, r.State.Pod, p.newShutdownTimer(r.From), "", untilGone)
	if err != nil || state == watch.Gone {
		return err
	}
	return p.restartUnsyncedKubelet(ctx, r, anyContainer)
}

// AwaitRemovalOfAll is AwaitRemoval for several pods. It stops an API server itself, since one that has lost its etcd
// holds up the kubelet.
func (p *Replacer) AwaitRemovalOfAll(ctx context.Context, files []manifest.File) error {
	if i := slices.IndexFunc(files, func(f manifest.File) bool { return f.Component() == manifest.APIServer }); i >= 0 {
		if err := p.StopContainers(ctx, unchanged(files[i])); err != nil {
			return err
		}
	}
	for _, file := range files {
		state, err := p.awaitTermination(ctx, file.PodID(), p.newShutdownTimer(file), "", untilGone)
		if err != nil && !errors.Is(err, errTimedOut) {
			return err
		}
		if state == watch.Gone {
			continue
		}
		errs := []error{p.restartUnsyncedKubelet(ctx, unchanged(file), anyContainer)} // it forgets them all
		for _, other := range files {
			errs = append(errs, p.StopContainers(ctx, unchanged(other)))
		}
		return errors.Join(errs...)
	}
	return nil
}

// ForgetExited removes the containers of a pod that has gone, so that the kubelet does not back off from its successor.
func (p *Replacer) ForgetExited(ctx context.Context, pod string) {
	p.removeExitedContainers(ctx, p.Node.Observe(ctx), pod)
}

// StopContainers stops whatever the kubelet has left running of the old pod, through the container runtime.
func (p *Replacer) StopContainers(ctx context.Context, r Replacement) error {
	return p.stopContainers(ctx, r, anyContainer)
}

func (p *Replacer) stopContainers(ctx context.Context, r Replacement, selected containerFilter) error {
	o, err := p.Look(ctx)
	if err != nil {
		return err
	}
	old := r.From
	if old.Pod == nil {
		old = r.To
	}
	grace, _ := model.ShutdownTimeout(old, p.ShutdownTimeout)
	for _, container := range running(o, r.State.Pod, selected) {
		if r.MayStop != nil {
			if err := r.MayStop(ctx); err != nil {
				return err
			}
		}
		p.Progress.Activityf("stopping the old container")
		if err := p.Node.Stop(ctx, container.ID, grace); err != nil {
			return fmt.Errorf("stopping the old container: %w", err)
		}
	}
	return nil
}

// restartContainers is for a pod that no label could stop, as when metadata.uid is set.
// The kubelet keeps such a pod, and restarts only the containers whose image has changed.
func (p *Replacer) restartContainers(ctx context.Context, r Replacement) error {
	_, labelled := model.InterimBase(r.InterimBases...)
	sameManifest := r.State.Action == model.ActionRestart
	if labelled || r.To.Pod.UID == "" && !sameManifest {
		return nil
	}
	kept := func(pod watch.Pod, c watch.Container) bool {
		return (sameManifest || pod.UID == string(r.To.Pod.UID)) && slices.Contains(r.State.Stale, c.ID)
	}
	o, err := p.Look(ctx)
	if err != nil || len(running(o, r.State.Pod, kept)) == 0 {
		return r.ignoreTimeout(err)
	}
	// That is time enough for the kubelet to read the file.
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Second):
	}
	if p.Node.RefusesConnections(ctx, r.To) {
		return nil // the kubelet is stopping it, and an API server exits at once on a second SIGTERM
	}
	return p.stopContainers(ctx, r, kept)
}
