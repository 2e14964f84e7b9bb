package upgrade

import (
	"context"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/node/facts"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

const (
	// A node that has just booted gets this long before its pods count as down.
	bootTime = 30 * time.Second
	// So does a container that has just started.
	startTime = 20 * time.Second
	// A kubelet whose manifest changes while it first checks that pod's volumes takes two minutes to stop the pod.
	kubeletStartTime = 5 * time.Second
	// probeGrace keeps one lost probe or call from deciding anything.
	probeGrace = 2 * time.Second
)

// readHealth looks at the pods once none of them is still starting.
func (s *Session) readHealth(ctx context.Context, g *gathered) {
	kubeletTimeout := probeGrace
	if model.Unfinished(g.Records) != nil {
		kubeletTimeout = bootTime
	}
	for start := time.Now(); ctx.Err() == nil; s.node.Wait(ctx, 250*time.Millisecond) {
		var kubeletDown string
		if !g.aboutKubelet() { // that command is how a kubelet is repaired
			kubeletDown = s.node.KubeletDown(ctx)
		}
		g.node.ReadPods(ctx, s.node)
		runtimeDown, waited := g.node.Observed.Err, time.Since(start)
		switch {
		case (kubeletDown != "" || runtimeDown != "") && waited < kubeletTimeout:
			s.progress.Activityf("waiting for the kubelet and the container runtime")
		case kubeletDown != "":
			g.block(model.RuleKubeletDown, model.AboutKubelet,
				"%s, so no change to a manifest would take effect", kubeletDown).
				Hint("see `journalctl -u kubelet`, and start it with `systemctl start kubelet`; " +
					"a dry run on copies needs --offline")
			return
		case runtimeDown != "":
			g.block(model.RuleNodeUnusable, model.AboutKubelet, "the container runtime does not answer: %s", runtimeDown).
				Hint("kubestep needs root; see `kubestep doctor`, or name the runtime's socket with --runtime-endpoint")
			return
		case !s.opts.DryRun && !g.aboutKubelet() && waited < kubeletStartTime && s.node.KubeletAge() < kubeletStartTime:
			s.progress.Activityf("waiting for the kubelet, which has just started")
		default:
			g.Health = map[string]facts.Health{}
			for _, file := range g.Manifests {
				g.Health[file.Name()] = g.node.Health(file)
			}
			component := s.mayBeStarting(g, waited)
			if component == "" || waited > 2*bootTime {
				return
			}
			s.progress.Activityf("waiting for %s, which may be starting", component)
		}
	}
}

// mayBeStarting names a component that is worth waiting for. Those after one that is plainly down are not.
func (s *Session) mayBeStarting(g *gathered, waited time.Duration) manifest.Component {
	last, o := model.Unfinished(g.Records), g.node.Observed
	for _, component := range manifest.Components() {
		file, ok := g.Manifests.Component(component)
		if !ok || g.Health[file.Name()].Up {
			continue
		}
		if last != nil && last.Restore != nil {
			return "" // the restore's own steps wait
		}
		stoppedByRun := func(step *model.StepState) bool {
			return step.InProgress() && (step.File == file.Name() || step.Component == manifest.Etcd)
		}
		if last != nil && last.HasStep(stoppedByRun) {
			return ""
		}
		main, running := o.Running(file.PodID(), file.Container().Name)
		crashed := slices.ContainsFunc(o.Containers(file.PodID()), staticpod.Crashed)
		justStarted := running && !crashed && o.At.Sub(main.Started) < startTime
		justBooted := !crashed && s.node.KubeletAge() < bootTime
		if running && waited < probeGrace || justStarted || justBooted {
			return component
		}
		return ""
	}
	return ""
}
