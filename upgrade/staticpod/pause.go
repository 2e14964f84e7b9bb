package staticpod

import (
	"context"

	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// unchanged returns the replacement of a pod by itself, outside any step.
func unchanged(file manifest.File) Replacement {
	return Forward(&model.StepState{Step: model.Step{Before: file, After: file}, Pod: file.PodID()})
}

// Pause stops another pod for the time of a replacement. It leaves the pod an interim manifest,
// from which the kubelet starts it again by itself after 10 to 15 s.
//
// With mayHang, a pod that fails its probes is first stopped through the runtime. An API server that has no etcd
// holds each of the kubelet's calls for half a minute, and the kubelet then takes minutes to stop any pod.
func (p *Replacer) Pause(ctx context.Context, during Replacement, file manifest.File, mayHang bool) error {
	if interim, ok := model.WithInterimLabel(file, watch.InterimLabels()[0]); ok && mayHang && !p.Serves(ctx, file) {
		hanging := running(p.last, file.PodID(), anyContainer)
		if p.Dir.Equals(file) && len(hanging) > 0 {
			if err := p.Dir.Write(interim, nil); err != nil {
				return err
			}
		}
		p.Progress.Activityf("stopping %s", PodName(file))
		for _, container := range hanging {
			_ = p.Node.Stop(ctx, container.ID, model.DefaultShutdownTimeout) // otherwise the kubelet does, slowly
		}
	}
	return during.ignoreTimeout(p.stopViaLabel(ctx, unchanged(file), untilExited))
}

// Unpause takes the interim label off a pod's manifest, if it has one, in such a way that the pod starts at once.
func (p *Replacer) Unpause(ctx context.Context, file manifest.File) error {
	if !p.Dir.Equals(file) {
		if err := p.stopViaLabel(ctx, unchanged(file), untilGone); err != nil {
			return err
		}
	}
	o, err := p.Look(ctx)
	if err != nil {
		return err
	}
	p.removeExitedContainers(ctx, o, file.PodID())
	return p.Dir.Write(file, nil)
}

// HasGone reports whether the latest observation shows nothing of a pod that Unpause would have to wait for.
func (p *Replacer) HasGone(file manifest.File) bool {
	return p.last.Err == "" && !isPresent(p.last, file.PodID())
}

// RemoveLabel takes the interim label off a manifest, and waits for nothing.
func (p *Replacer) RemoveLabel(name string) error {
	plain, label := p.Dir.read(name)
	if label == "" {
		return nil
	}
	return p.Dir.Write(plain, nil)
}

// RemoveLabelIfStopped is RemoveLabel, unless that would stop a running container.
func (p *Replacer) RemoveLabelIfStopped(ctx context.Context, name string) error {
	plain, label := p.Dir.read(name)
	if label == "" {
		return nil
	}
	if o := p.Node.Observe(ctx); o.Err != "" || len(running(o, plain.PodID(), anyContainer)) > 0 {
		return nil
	}
	return p.Dir.Write(plain, nil)
}
