// Package staticpod replaces one static pod, proves that the new one is healthy, and monitors the others meanwhile.
package staticpod

import (
	"context"
	"errors"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// Node is the part of node.Node that this package uses.
type Node interface {
	Observe(ctx context.Context, probed ...manifest.File) watch.Observation
	// Wait returns when fsnotify or the kubelet's journal reports a change, or after the limit.
	Wait(ctx context.Context, limit time.Duration)

	ImageID(ctx context.Context, image manifest.Image) (string, error)
	Stop(ctx context.Context, container string, grace time.Duration) error
	Remove(ctx context.Context, container string) error
	RefusesConnections(ctx context.Context, file manifest.File) bool

	KubeletDown(ctx context.Context) string
	AwaitingSync(ctx context.Context) bool
	RestartKubelet(ctx context.Context) error
}

// These are the limits given to Node.Wait.
const (
	// backstop is for a change that should wake the wait by itself.
	backstop = time.Second
	// ProbeInterval is for what no event announces: a port that opens, or an answer from the API.
	ProbeInterval = 100 * time.Millisecond
)

// waitLimit returns how long to wait after a verdict that is not final.
func waitLimit(verdict watch.Verdict) time.Duration {
	if verdict.Remaining > 0 {
		return min(verdict.Remaining, backstop)
	}
	return backstop
}

var errTimedOut = errors.New("timed out")

// PodName returns the name by which messages refer to a manifest's pod.
func PodName(file manifest.File) string {
	switch {
	case file.Name() == model.StandInFile:
		return "the stand-in"
	case file.Pod == nil:
		return file.Name()
	}
	return file.Pod.Name
}

// Crashed tells a container that exited with an error from one that was stopped, or lost in a reboot.
func Crashed(c watch.Container) bool {
	const signalled = 128
	return c.Exited && c.ExitCode > 0 && c.ExitCode <= signalled
}

// A containerFilter selects containers.
type containerFilter func(watch.Pod, watch.Container) bool

func anyContainer(watch.Pod, watch.Container) bool { return true }
func exited(_ watch.Pod, c watch.Container) bool   { return c.Exited }

// containers returns the selected containers of every instance of a pod.
func containers(o watch.Observation, pod string, selected containerFilter) []watch.Container {
	var all []watch.Container
	for _, p := range o.Instances(pod) {
		for _, c := range p.Containers {
			if selected(p, c) {
				all = append(all, c)
			}
		}
	}
	return all
}

// isPresent reports whether any instance of a pod runs, or is still being set up or torn down.
func isPresent(o watch.Observation, pod string) bool {
	return slices.ContainsFunc(o.Instances(pod), func(p watch.Pod) bool { return p.Live || p.Terminating })
}

func running(o watch.Observation, pod string, selected containerFilter) []watch.Container {
	return containers(o, pod, func(p watch.Pod, c watch.Container) bool { return c.Running && selected(p, c) })
}

func containerIDs(o watch.Observation, pod string, selected containerFilter) []string {
	var ids []string
	for _, c := range containers(o, pod, selected) {
		ids = append(ids, c.ID)
	}
	return ids
}

// resumableIfTimedOut is for a wait before a step has changed anything.
func resumableIfTimedOut(err error) error {
	if errors.Is(err, errTimedOut) {
		return &model.ResumableError{Err: err}
	}
	return err
}
