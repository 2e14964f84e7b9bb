package node

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/node/cri"
	"kubestep/watch"
)

// Observe lists every static pod, and runs the probes of those that the given manifests define.
func (n *Node) Observe(ctx context.Context, probed ...manifest.File) watch.Observation {
	n.mu.Lock()
	o := watch.Observation{Events: n.events}
	n.events = nil
	n.mu.Unlock()

	for _, event := range o.Events {
		if event.Cause == watch.PodStarting {
			n.podIDs[event.UID] = event.Pod
		}
	}
	sandboxes, err := n.runtime.StaticPods(ctx)
	if err == nil {
		o.Pods, err = n.pods(ctx, sandboxes)
	}
	n.runtimeDown = err != nil
	if err != nil {
		o.Err = err.Error()
	}
	n.probe(ctx, o.Pods, sandboxes, probed)
	o.At = time.Now()
	return o
}

// pods groups sandboxes by UID, as a pod that restarts gets another sandbox.
func (n *Node) pods(ctx context.Context, sandboxes []cri.Sandbox) ([]watch.Pod, error) {
	byUID := map[string]watch.Pod{}
	described := map[cri.Listed]watch.Container{}
	for _, sandbox := range sandboxes {
		n.podIDs[sandbox.UID] = sandbox.Namespace + "/" + strings.TrimSuffix(sandbox.Name, "-"+n.Config.NodeName)
		pod := byUID[sandbox.UID]
		pod.Live = pod.Live || sandbox.Ready
		for _, label := range watch.InterimLabels() {
			if sandbox.Labels[label] != "" {
				pod.Interim = label
			}
		}
		for _, listed := range sandbox.Containers {
			container, exists := n.containers[listed]
			if !exists {
				var err error
				container, exists, err = n.runtime.Container(ctx, listed.ID)
				if err != nil {
					return nil, err
				}
				slog.DebugContext(ctx, "container state", "pod", n.podIDs[sandbox.UID], "uid", sandbox.UID,
					"container", listed.ID, "state", listed.State.String(), "exitCode", container.ExitCode)
			}
			if exists {
				described[listed] = container
				pod.Containers = append(pod.Containers, container)
				pod.Live = pod.Live || container.Running
			}
		}
		byUID[sandbox.UID] = pod
	}
	n.containers = described

	var pods []watch.Pod
	for _, uid := range slices.Sorted(maps.Keys(n.podIDs)) {
		pod, listed := byUID[uid]
		pod.ID, pod.UID = n.podIDs[uid], uid
		pod.Terminating = n.lingering(uid, pod.Live)
		if listed || pod.Terminating {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}
