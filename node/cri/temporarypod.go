package cri

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/manifest"
	"kubestep/node/kubelet"
)

// A TemporaryPod is a pod sandbox that the kubelet does not know. The kubelet stops such pods every 2 s, so any call
// may fail for that reason. It also removes one that kubestep leaves behind.
type TemporaryPod struct {
	client *Client
	id     string
	config *api.PodSandboxConfig
}

// podLogsDir is where the kubelet, by default, looks for the logs of pods that have gone.
const podLogsDir = "/var/log/pods"

// The pod needs no network, but the CRI offers only the node's or the CNI's.
var temporaryNamespaces = &api.NamespaceOption{Network: api.NamespaceMode_NODE, Pid: api.NamespaceMode_CONTAINER}

// With SELinux, only this type may execute a program of the node that can have any label.
var unconfined = &api.SELinuxOption{Type: "spc_t"}

// RunTemporaryPod starts a pod with no containers.
func (c *Client) RunTemporaryPod(ctx context.Context, name string) (*TemporaryPod, error) {
	metadata := &api.PodSandboxMetadata{Name: name, Namespace: "kube-system", Uid: rand.Text()}
	config := &api.PodSandboxConfig{
		Metadata: metadata,
		// The kubelet removes a container's logs by a pattern. With no path, that matches its own working directory.
		LogDirectory: filepath.Join(podLogsDir, metadata.Namespace+"_"+name+"_"+metadata.Uid),
		// With these, the kubelet gives the containers a grace period.
		Labels: map[string]string{
			"io.kubernetes.pod.name": name, "io.kubernetes.pod.namespace": metadata.Namespace,
			"io.kubernetes.pod.uid": metadata.Uid,
		},
		Linux: &api.LinuxPodSandboxConfig{
			CgroupParent: c.cgroupParent(ctx),
			SecurityContext: &api.LinuxSandboxSecurityContext{
				NamespaceOptions: temporaryNamespaces, SelinuxOptions: unconfined,
			},
		},
	}
	if err := os.MkdirAll(config.LogDirectory, 0o755); err != nil {
		return nil, err
	}
	sandbox, err := call(ctx, time.Minute, c.runtime.RunPodSandbox, &api.RunPodSandboxRequest{Config: config})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(config.LogDirectory))
	}
	return &TemporaryPod{c, sandbox.PodSandboxId, config}, nil
}

// Start runs a program of the node in a container of an image, as root with no capability but that to execute it.
// The program is mounted at the path that the command begins with.
func (p *TemporaryPod) Start(ctx context.Context, image manifest.Image, program string, command []string) error {
	name := "image-" + rand.Text()[:8]
	config := &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: name}, Labels: p.config.Labels, LogPath: name + ".log",
		Image: imageSpec(image), Command: command,
		Mounts: []*api.Mount{{ContainerPath: command[0], HostPath: program, Readonly: true}},
		Linux: &api.LinuxContainerConfig{SecurityContext: &api.LinuxContainerSecurityContext{
			NamespaceOptions: temporaryNamespaces, SelinuxOptions: unconfined, NoNewPrivs: true,
			RunAsUser:    &api.Int64Value{},
			Capabilities: &api.Capability{DropCapabilities: []string{"ALL"}, AddCapabilities: []string{"DAC_OVERRIDE"}},
		}},
	}
	create := &api.CreateContainerRequest{PodSandboxId: p.id, SandboxConfig: p.config, Config: config}
	created, err := call(ctx, time.Minute, p.client.runtime.CreateContainer, create)
	if err == nil {
		start := &api.StartContainerRequest{ContainerId: created.ContainerId}
		_, err = call(ctx, time.Minute, p.client.runtime.StartContainer, start)
	}
	return err
}

// Remove stops the pod and removes it. If that fails, the kubelet does it.
func (p *TemporaryPod) Remove(ctx context.Context) {
	ctx, runtime := context.WithoutCancel(ctx), p.client.runtime
	_, _ = call(ctx, callTimeout, runtime.StopPodSandbox, &api.StopPodSandboxRequest{PodSandboxId: p.id})
	_, _ = call(ctx, callTimeout, runtime.RemovePodSandbox, &api.RemovePodSandboxRequest{PodSandboxId: p.id})
	_ = os.RemoveAll(p.config.LogDirectory)
}

// cgroupParent returns a parent in the form that the runtime's cgroup driver wants.
func (c *Client) cgroupParent(ctx context.Context) string {
	runtime, _ := c.Describe(ctx) // if it does not answer, neither will it run the pod
	if runtime.CgroupDriver == "" {
		config, _ := kubelet.Discover(kubelet.Overrides{}) // the two must use the same one
		runtime.CgroupDriver = config.CgroupDriver
	}
	if runtime.CgroupDriver == kubelet.Systemd {
		return "system.slice"
	}
	return ""
}
