package facts

import (
	"time"

	"kubestep/manifest"
	"kubestep/manifest/mask"
	"kubestep/watch"
)

// Health is the state of a manifest's pod.
type Health struct {
	// Up says that the main container passes its probes.
	Up bool
	// Current says that the whole pod is healthy, and is the one that the manifest defines.
	Current bool
	// Why says what keeps the pod from being Current.
	Why string
	// NeverRan says that the pod is down and that the node does not have its image.
	NeverRan bool
	// Started is when the main container started, if it runs.
	Started time.Time
}

// Health returns the state of a manifest's pod, from what ReadPods observed.
func (n *Node) Health(file manifest.File) Health {
	if file.Pod == nil {
		return Health{Why: "its manifest cannot be parsed"}
	}
	observed := n.Observed
	observed.Events = nil
	goal := watch.NewGoal(file, n.ImageIDs)
	for _, container := range observed.Containers(goal.Pod) {
		if container.Exited {
			goal.Stale = append(goal.Stale, container.ID)
		}
	}
	verdict := watch.NewProof(goal).Observe(observed)
	main, running := observed.Running(goal.Pod, file.Container().Name)
	if !running {
		return Health{Why: "it is not running", NeverRan: n.ImageIDs[file.Image()] == ""}
	}
	return Health{Up: main.ProbeErr == "", Current: verdict.State == watch.Proved, Started: main.Started,
		Why: mask.For(file).Text(verdict.Reason)}
}
