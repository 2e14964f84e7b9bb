package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"kubestep/manifest"
	"kubestep/node/cri"
	"kubestep/node/internal/calllog"
	"kubestep/node/probe"
	"kubestep/node/steer"
	"kubestep/watch"
)

// nodeIP is where the kubelet sends a host-network pod's probes when they name no host.
var nodeIP = sync.OnceValue(func() string {
	if ip, err := utilnet.ChooseHostInterface(); err == nil {
		return ip.String()
	}
	return "127.0.0.1"
})

// probe fills in the probe results of the running containers that the files define.
func (n *Node) probe(ctx context.Context, pods []watch.Pod, sandboxes []cri.Sandbox, files []manifest.File) {
	var group sync.WaitGroup
	for _, pod := range pods {
		file := slices.IndexFunc(files, func(f manifest.File) bool { return f.PodID() == pod.ID })
		if file < 0 {
			continue
		}
		spec := files[file].Pod.Spec
		members := slices.Clone(pod.Containers)
		for i, container := range pod.Containers {
			declared := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == container.Name })
			if !container.Running || declared < 0 {
				continue
			}
			group.Go(func() {
				start := time.Now()
				target, err := n.target(ctx, spec, declared, container.ID, sandboxes)
				if err == nil {
					err = target.Run(ctx)
				}
				if err == nil && spec.HostNetwork {
					err = n.checkOwner(target.Addresses(), container.ID, members)
				}
				calllog.Polled(ctx, "probe", pod.ID+" "+container.ID, start, probe.Summary(err))
				pod.Containers[i].Probed = true
				if err != nil {
					pod.Containers[i].ProbeErr, pod.Containers[i].ProbeStatus = err.Error(), probe.Status(err)
				}
			})
		}
	}
	group.Wait()
}

func (n *Node) target(
	ctx context.Context, spec corev1.PodSpec, index int, container string, sandboxes []cri.Sandbox,
) (probe.Target, error) {
	target := probe.Target{
		Spec: spec.Containers[index], Dial: steer.Direct,
		Exec: func(ctx context.Context, command []string, timeout time.Duration) error {
			return n.runtime.Exec(ctx, container, command, timeout)
		},
	}
	if spec.HostNetwork {
		target.PodIP = nodeIP()
		return target, nil
	}
	var err error
	for _, sandbox := range sandboxes {
		if slices.ContainsFunc(sandbox.Containers, func(l cri.Listed) bool { return l.ID == container }) {
			target.PodIP, err = n.runtime.SandboxIP(ctx, sandbox.ID)
		}
	}
	return target, err
}

type ownedPort struct{ container, address string }

// checkOwner fails when a process outside the pod answered its probes.
func (n *Node) checkOwner(addresses []string, container string, pod []watch.Container) error {
	for _, address := range addresses {
		if _, known := n.owned.Load(ownedPort{container, address}); known {
			continue
		}
		listeners := Listeners(address)
		inPod := func(p Process) bool {
			return slices.ContainsFunc(pod, func(c watch.Container) bool { return p.in(c.ID) })
		}
		// If no process has the container's ID in its cgroup, the owner cannot be determined and the check passes.
		if len(listeners) > 0 && !slices.ContainsFunc(listeners, inPod) && slices.ContainsFunc(processes(), inPod) {
			return fmt.Errorf("%s is answered by %s, not by this pod", address, listeners[0])
		}
		n.owned.Store(ownedPort{container, address}, true)
	}
	return nil
}

// RefusesConnections reports whether a host-network pod's probed ports all refuse
// connections, which is how an API server shows that it has begun to shut down.
func (n *Node) RefusesConnections(ctx context.Context, file manifest.File) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	addresses := probe.Target{Spec: file.Container(), PodIP: nodeIP()}.Addresses()
	for _, address := range addresses {
		conn, err := steer.Direct(ctx, "tcp", address)
		if err == nil {
			_ = conn.Close()
		}
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return false
		}
	}
	return len(addresses) > 0 && file.Pod.Spec.HostNetwork
}
