package upgrade

import (
	"context"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/watch"
)

// health is how a manifest's pod is doing.
type health struct {
	// up says that the main container passes its probes, and current that the whole pod is as on disk too.
	up, current bool
	// why says what keeps the pod from being current.
	why string
	// neverRan says that the pod is down and the node does not have its image.
	neverRan bool
}

const (
	// A node that has just booted gets this long before its pods count as down.
	bootTime = 30 * time.Second
	// So does a container that has just started.
	startTime = 20 * time.Second
	// glitchTime keeps one lost probe or call from deciding anything.
	glitchTime = 2 * time.Second
)

// observeHealth looks at the pods once they have stopped coming up.
func (s *Session) observeHealth(ctx context.Context, f *facts) {
	patience := glitchTime
	if unfinished(f.records) != nil {
		patience = bootTime
	}
	for start := time.Now(); ctx.Err() == nil; _ = sleep(ctx, 250*time.Millisecond) {
		down := s.node.KubeletDown(ctx)
		o := s.node.Observe(ctx, f.files...)
		waited := time.Since(start)
		switch {
		case (down != "" || o.Err != "") && waited < patience:
			s.events.activityf("waiting for the kubelet and the container runtime")
		case down != "":
			f.block(ruleKubeletDown, aboutKubelet, "%s, so no change to a manifest would take effect", down).
				hint("see `journalctl -u kubelet`, and start it with `systemctl start kubelet`; a dry run on copies needs --offline")
			return
		case o.Err != "":
			f.block(ruleNodeUnusable, aboutKubelet, "the container runtime does not answer: %s", o.Err).hint("see `kubestep doctor`; kubestep needs root")
			return
		default:
			f.health = map[string]health{}
			for _, file := range f.files {
				f.health[file.Name()] = s.healthOf(ctx, file, o)
			}
			component := s.comingUp(f, o, waited)
			if component == "" || waited > 2*bootTime {
				return
			}
			s.events.activityf("waiting for %s, which may be starting", component)
		}
	}
}

func (s *Session) healthOf(ctx context.Context, file manifest.File, o watch.Observation) health {
	if file.Pod == nil {
		return health{why: "its manifest does not decode"}
	}
	goal := s.goalFor(ctx, file)
	goal.Stale = exitedIDs(o, goal.Pod)
	o.Events = nil
	verdict := watch.NewProof(goal).Observe(o)
	main, running := o.Running(goal.Pod, file.Container().Name)
	h := health{up: running && main.ProbeErr == "", current: verdict.State == watch.Back, why: verdict.Reason}
	if !running {
		h.why = "it is not running"
		h.neverRan = slices.ContainsFunc(goal.Containers, func(w watch.Want) bool { return w.Image == file.Image() && w.ImageID == "" })
	}
	return h
}

// comingUp names a component that is worth waiting for. Those after one that is plainly down are not.
func (s *Session) comingUp(f *facts, o watch.Observation, waited time.Duration) manifest.Component {
	last := unfinished(f.records)
	for _, component := range manifest.Components() {
		file, ok := f.files.component(component)
		if !ok || f.health[file.Name()].up {
			continue
		}
		if last != nil && slices.ContainsFunc(last.Tasks, func(t *task) bool { return t.inFlight() && (t.File == file.Name() || t.Component == manifest.Etcd) }) {
			return ""
		}
		main, running := o.Running(file.PodID(), file.Container().Name)
		crashed := slices.ContainsFunc(o.Containers(file.PodID()), crashed)
		if running && (waited < glitchTime || !crashed && o.At.Sub(main.Started) < startTime) || !crashed && s.node.KubeletAge() < bootTime {
			return component
		}
		return ""
	}
	return ""
}

// crashed tells a container that gave up from one that was stopped, or lost in a reboot.
func crashed(c watch.Container) bool {
	const signalled = 128
	return c.Exited && c.ExitCode > 0 && c.ExitCode <= signalled
}

// goalFor describes a manifest's pod. An image that the runtime will not identify is compared by name.
func (s *Session) goalFor(ctx context.Context, file manifest.File) watch.Goal {
	ids := map[manifest.Image]string{}
	for _, image := range imagesOf(file) {
		ids[image], _ = s.node.ImageID(ctx, image)
	}
	return watch.NewGoal(file, ids)
}

func containerIDs(o watch.Observation, pod string, keep func(watch.Container) bool) []string {
	var ids []string
	for _, c := range o.Containers(pod) {
		if keep(c) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func exitedIDs(o watch.Observation, pod string) []string {
	return containerIDs(o, pod, func(c watch.Container) bool { return c.Exited })
}
