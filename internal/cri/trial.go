package cri

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/internal/kubelet"
	"kubestep/manifest"
)

// noNetwork is a seccomp profile that denies every socket but netlink's (family
// 16). The CRI has no pod without a network: it offers the host's or the CNI's.
const noNetwork = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
  {"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 16, "op": "SCMP_CMP_NE"}]},
  {"names": ["socketcall", "io_uring_setup"], "action": "SCMP_ACT_ERRNO"}]}`

// Isolated is a program to run once with no network, no mounts, no privileges and nothing writable.
type Isolated struct {
	Image         manifest.Image
	Command, Args []string
	Env           map[string]string
	Limit         time.Duration
	// Dir is an empty directory, for the profile and for the log, which is Dir/log.
	Dir    string
	Driver kubelet.CgroupDriver
}

// ErrSwept means that the kubelet stopped the run, as it does every 2 s with pods that it does not know.
var ErrSwept = errors.New("the kubelet removed the trial container")

// RunIsolated gives the program's exit code, or reports that it still ran at its limit.
func (c *Client) RunIsolated(ctx context.Context, run Isolated) (exitCode int, timedOut bool, err error) {
	profile := filepath.Join(run.Dir, "seccomp.json")
	if err := os.WriteFile(profile, []byte(noNetwork), 0o600); err != nil {
		return 0, false, err
	}
	namespaces := &api.NamespaceOption{Network: api.NamespaceMode_NODE, Pid: api.NamespaceMode_CONTAINER}
	config := &api.PodSandboxConfig{
		Metadata:     &api.PodSandboxMetadata{Name: "kubestep-trial", Namespace: "kube-system", Uid: rand.Text()},
		LogDirectory: run.Dir,
		Linux: &api.LinuxPodSandboxConfig{
			CgroupParent:    c.cgroupParent(ctx, run.Driver),
			SecurityContext: &api.LinuxSandboxSecurityContext{NamespaceOptions: namespaces},
		},
	}
	sandbox, err := call(ctx, time.Minute, c.runtime.RunPodSandbox, &api.RunPodSandboxRequest{Config: config})
	if err != nil {
		return 0, false, err
	}
	id := sandbox.PodSandboxId
	defer func() {
		ctx := context.WithoutCancel(ctx)
		status, _ := call(ctx, callTimeout, c.runtime.PodSandboxStatus, &api.PodSandboxStatusRequest{PodSandboxId: id})
		const signalled = 128
		if exitCode > signalled || err != nil && (status == nil || status.Status.GetState() != api.PodSandboxState_SANDBOX_READY) {
			err = ErrSwept
		}
		// The kubelet collects whatever these leave.
		_, _ = call(ctx, callTimeout, c.runtime.StopPodSandbox, &api.StopPodSandboxRequest{PodSandboxId: id})
		_, _ = call(ctx, callTimeout, c.runtime.RemovePodSandbox, &api.RemovePodSandboxRequest{PodSandboxId: id})
	}()

	const nobody = 65534
	container := &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: "trial"}, Image: &api.ImageSpec{Image: string(run.Image)},
		Command: run.Command, Args: run.Args, LogPath: "log",
		Linux: &api.LinuxContainerConfig{SecurityContext: &api.LinuxContainerSecurityContext{
			NamespaceOptions: namespaces, ReadonlyRootfs: true, NoNewPrivs: true, RunAsUser: &api.Int64Value{Value: nobody},
			// kube-apiserver's binary has this as a file capability, and cannot be executed without it.
			Capabilities: &api.Capability{DropCapabilities: []string{"ALL"}, AddCapabilities: []string{"NET_BIND_SERVICE"}},
			Seccomp:      &api.SecurityProfile{ProfileType: api.SecurityProfile_Localhost, LocalhostRef: profile},
		}},
	}
	for name, value := range run.Env {
		container.Envs = append(container.Envs, &api.KeyValue{Key: name, Value: []byte(value)})
	}
	created, err := call(ctx, time.Minute, c.runtime.CreateContainer, &api.CreateContainerRequest{PodSandboxId: id, Config: container, SandboxConfig: config})
	if err != nil {
		return 0, false, err
	}
	if _, err := call(ctx, time.Minute, c.runtime.StartContainer, &api.StartContainerRequest{ContainerId: created.ContainerId}); err != nil {
		return 0, false, err
	}
	return c.awaitExit(ctx, created.ContainerId, run.Limit)
}

func (c *Client) awaitExit(ctx context.Context, id string, limit time.Duration) (exitCode int, timedOut bool, err error) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		response, err := call(ctx, callTimeout, c.runtime.ContainerStatus, &api.ContainerStatusRequest{ContainerId: id})
		if err != nil || response.Status.GetState() == api.ContainerState_CONTAINER_EXITED {
			return int(response.GetStatus().GetExitCode()), false, err
		}
	}
	return 0, true, nil
}

// cgroupParent gives a parent in the form that the runtime's cgroup driver wants.
func (c *Client) cgroupParent(ctx context.Context, configured kubelet.CgroupDriver) string {
	systemd := configured == kubelet.Systemd
	if response, err := call(ctx, callTimeout, c.runtime.RuntimeConfig, &api.RuntimeConfigRequest{}); err == nil && response.Linux != nil {
		systemd = response.Linux.CgroupDriver == api.CgroupDriver_SYSTEMD
	}
	if systemd {
		return "system.slice"
	}
	return ""
}
