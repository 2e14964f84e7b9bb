package staticpod

import (
	"context"
	"errors"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/upgrade/store"
	"kubestep/watch"
)

// A Replacer replaces static pods.
//
// The kubelet requeues a pod for 10 to 15 s if its predecessor is still terminating, and nothing wakes it
// when that ends. So the old pod is stopped first, by an interim manifest, and the new manifest is
// written only once the old pod has gone.
type Replacer struct {
	*Monitor
	Recorder store.Recorder
	// ShutdownTimeout is the option of that name.
	ShutdownTimeout *time.Duration
	// MayStopSooner reports whether an API server that is about to be stopped needs only model.IdleShutdownTimeout.
	MayStopSooner func(context.Context, manifest.File) bool
	// WhenHealthy is called with a manifest's name once its pod passes its probes and checks, before StableTime is over.
	// It must not wait.
	WhenHealthy func(ctx context.Context, name string)

	// kubeletUnsynced says that the kubelet was found waiting for its first sync.
	kubeletUnsynced bool
}

// A Replacement is one direction of a step.
type Replacement struct {
	State *model.StepState
	// From and To are the manifests. Either may be absent, or may not decode.
	From, To manifest.File
	// InterimBases are the manifests that may carry the interim label, best first.
	InterimBases []manifest.File
	// MayStop, if set, is called at the last moment before anything that stops a running container of the pod.
	MayStop func(context.Context) error
	// BeforeStart, if set, is called once the old pod has stopped, just before To is written. It may be called again.
	BeforeStart func() error
	// StartDelay is the time between the old pod's end and the write of To. It holds only while StandIn runs.
	StartDelay time.Duration
	StandIn    manifest.File
	// KeepsPod says that the pod which To describes was never replaced, so it need not be new.
	KeepsPod bool
	// Undo says that the replacement goes from After back to Before.
	Undo bool
}

// Forward returns the replacement that carries a step out.
func Forward(state *model.StepState) Replacement {
	return Replacement{State: state, From: state.Before, To: state.After,
		InterimBases: []manifest.File{state.Before, state.After}}
}

// Backward returns the replacement that undoes a step.
func Backward(state *model.StepState) Replacement {
	r := Forward(state)
	r.From, r.To, r.KeepsPod, r.Undo = state.After, state.Before, !state.Wrote, true
	return r
}

func (r Replacement) phases() (stopping, starting model.Phase) {
	if r.Undo {
		return model.UndoStopping, model.UndoStarting
	}
	return model.Stopping, model.Starting
}

// ignoreTimeout lets an undo write the old manifest back even if a pod will not stop or the runtime is silent.
func (r Replacement) ignoreTimeout(err error) error {
	if r.Undo && errors.Is(err, errTimedOut) {
		return nil
	}
	return err
}

// Replace stops the old pod and writes the new manifest. It can be repeated after an interruption at any point.
func (p *Replacer) Replace(ctx context.Context, r Replacement) error {
	if !p.InPlace(r) {
		if err := p.Begin(r); err != nil {
			return err
		}
		if err := p.StopOld(ctx, r); err != nil {
			return err
		}
		if err := p.delayStart(ctx, r); err != nil {
			return err
		}
	}
	return p.WriteNew(ctx, r)
}

func (p *Replacer) delayStart(ctx context.Context, r Replacement) error {
	if r.StartDelay == 0 {
		return nil
	}
	p.Progress.Activityf("waiting %s for the old pod's clients to reconnect", r.StartDelay)
	for end := time.Now().Add(r.StartDelay); time.Now().Before(end); p.Node.Wait(ctx, min(time.Until(end), backstop)) {
		o, err := p.Observe(ctx)
		if err != nil {
			return err
		}
		interimStarted := slices.ContainsFunc(o.Instances(r.State.Pod), func(p watch.Pod) bool { return p.Live })
		if interimStarted || len(running(o, r.StandIn.PodID(), anyContainer)) == 0 {
			break
		}
	}
	return p.StopOld(ctx, r)
}

// InPlace reports whether an earlier attempt has already written the new manifest.
func (p *Replacer) InPlace(r Replacement) bool {
	_, starting := r.phases()
	return r.State.Phase == starting && p.Dir.Equals(r.To)
}

// Begin saves that the old pod is about to be stopped.
func (p *Replacer) Begin(r Replacement) error {
	base, labelled := model.InterimBase(r.InterimBases...)
	if labelled && !r.Undo && r.From.Data != nil && !model.SameContent(base, r.From) {
		r.State.Wrote = true // the interim pod is the new one
	}
	stopping, _ := r.phases()
	return p.Recorder.Advance(r.State, stopping)
}

// StopOld has the kubelet stop the old pod, and waits until it has gone.
func (p *Replacer) StopOld(ctx context.Context, r Replacement) error {
	if r.KeepsPod || r.To.Data == nil {
		return nil
	}
	return r.ignoreTimeout(p.stopViaLabel(ctx, r, untilGone))
}

// RecordOldContainers saves which containers say nothing of the new pod, and that its manifest is about to be written.
func (p *Replacer) RecordOldContainers(ctx context.Context, r Replacement) error {
	o, err := p.Look(ctx)
	if r.ignoreTimeout(err) != nil {
		return err
	}
	state := r.State
	p.removeExitedContainers(ctx, o, state.Pod)
	state.Stale = containerIDs(o, state.Pod, func(_ watch.Pod, c watch.Container) bool { return c.Exited || !r.KeepsPod })
	state.Since, state.Wrote = time.Now(), state.Wrote || !r.Undo
	_, starting := r.phases()
	return p.Recorder.Advance(state, starting)
}

// WriteNew writes the new manifest, or deletes the old one.
func (p *Replacer) WriteNew(ctx context.Context, r Replacement) error {
	if !p.InPlace(r) {
		if err := p.RecordOldContainers(ctx, r); err != nil {
			return err
		}
	}
	if r.BeforeStart != nil {
		if err := r.BeforeStart(); err != nil {
			return err
		}
	}
	if err := p.write(ctx, r, r.To); err != nil || r.To.Pod == nil {
		return err
	}
	return p.restartContainers(ctx, r)
}

// write writes one of a replacement's manifests, which stops whatever pod runs from the one on disk.
func (p *Replacer) write(ctx context.Context, r Replacement, file manifest.File) error {
	return p.Dir.Write(file, func() error {
		if r.MayStop == nil {
			return nil
		}
		o, err := p.Look(ctx)
		if r.ignoreTimeout(err) != nil {
			return err
		}
		if o.Err == "" && len(running(o, r.State.Pod, anyContainer)) == 0 {
			return nil
		}
		return r.MayStop(ctx)
	})
}

// removeExitedContainers removes the containers of a pod that has gone. The same manifest gives the
// same UID, and the kubelet would take them for crashes and back off for up to 5 minutes.
func (p *Replacer) removeExitedContainers(ctx context.Context, o watch.Observation, pod string) {
	for _, id := range containerIDs(o, pod, func(p watch.Pod, c watch.Container) bool { return c.Exited && !p.Live }) {
		_ = p.Node.Remove(ctx, id) // the kubelet may be doing the same
	}
}
