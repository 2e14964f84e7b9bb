package cri

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/manifest"
	"kubestep/node/kubelet"
)

// noNetwork is a seccomp profile that denies every socket but netlink's (family
// 16). The CRI has no pod without a network: it offers the host's or the CNI's.
const noNetwork = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
  {"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 16, "op": "SCMP_CMP_NE"}]},
  {"names": ["socketcall", "io_uring_setup"], "action": "SCMP_ACT_ERRNO"}]}`

// noConnections lets a program listen, and lets nothing reach it or leave it.
const noConnections = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
  {"names": ["connect", "accept", "accept4", "socketcall", "io_uring_setup"], "action": "SCMP_ACT_ERRNO"}]}`

// Isolated is a program to run once with no network, no privileges and nothing writable.
type Isolated struct {
	Image         manifest.Image
	Command, Args []string
	Env           map[string]string
	WorkingDir    string
	// ReadOnly maps paths in the container to existing paths of the node.
	ReadOnly map[string]string
	// Files are contents, by path in the container. They are read-only too.
	Files map[string][]byte
	// MayListen lets it open a port, on which it can accept no connection.
	MayListen bool
	// The program is stopped after Limit, or as soon as StopWhen returns true for its log.
	Limit    time.Duration
	StopWhen func(log []string) bool
}

// Outcome is how an isolated run ended.
type Outcome struct {
	// Failed is set when the program exited by itself, with a code other than 0.
	Failed bool
	Log    []string
	// Ran is how long the program ran before the kubelet removed it. It is set only with ErrRemovedByKubelet.
	Ran time.Duration
}

// ErrRemovedByKubelet means that the kubelet stopped the pod. Every 2 s it removes the pods that it does not know.
var ErrRemovedByKubelet = errors.New("the kubelet removed the container that checks the image")

// RunIsolated runs the program in a pod of its own, and removes the pod.
func (c *Client) RunIsolated(ctx context.Context, run Isolated) (outcome Outcome, err error) {
	dir, err := os.MkdirTemp(scratchParent(), "kubestep-image-check-")
	if err != nil {
		return Outcome{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	profile, err := run.writeFiles(dir)
	if err != nil {
		return Outcome{}, err
	}
	namespaces := &api.NamespaceOption{Network: api.NamespaceMode_NODE, Pid: api.NamespaceMode_CONTAINER}
	config := &api.PodSandboxConfig{
		Metadata:     &api.PodSandboxMetadata{Name: "kubestep-image-check", Namespace: "kube-system", Uid: rand.Text()},
		LogDirectory: dir,
		Linux: &api.LinuxPodSandboxConfig{
			CgroupParent:    c.cgroupParent(ctx),
			SecurityContext: &api.LinuxSandboxSecurityContext{NamespaceOptions: namespaces},
		},
	}
	sandbox, err := call(ctx, time.Minute, c.runtime.RunPodSandbox, &api.RunPodSandboxRequest{Config: config})
	if err != nil {
		return Outcome{}, err
	}
	id := sandbox.PodSandboxId
	defer func() {
		ctx := context.WithoutCancel(ctx)
		if err != nil {
			request := &api.PodSandboxStatusRequest{PodSandboxId: id}
			status, _ := call(ctx, callTimeout, c.runtime.PodSandboxStatus, request)
			if status.GetStatus() == nil || status.Status.State != api.PodSandboxState_SANDBOX_READY {
				err = ErrRemovedByKubelet
			}
		}
		// If these calls fail, the kubelet's garbage collection removes the sandbox.
		_, _ = call(ctx, callTimeout, c.runtime.StopPodSandbox, &api.StopPodSandboxRequest{PodSandboxId: id})
		_, _ = call(ctx, callTimeout, c.runtime.RemovePodSandbox, &api.RemovePodSandboxRequest{PodSandboxId: id})
	}()

	create := &api.CreateContainerRequest{
		PodSandboxId: id, SandboxConfig: config, Config: run.containerConfig(namespaces, profile),
	}
	created, err := call(ctx, time.Minute, c.runtime.CreateContainer, create)
	if err != nil {
		return Outcome{}, err
	}
	start := &api.StartContainerRequest{ContainerId: created.ContainerId}
	if _, err := call(ctx, time.Minute, c.runtime.StartContainer, start); err != nil {
		return Outcome{}, err
	}
	return c.awaitOutcome(ctx, created.ContainerId, filepath.Join(dir, "log"), run)
}

// writeFiles puts the seccomp profile and Files in a directory, and adds the latter to ReadOnly.
func (run *Isolated) writeFiles(dir string) (profile string, err error) {
	profile, rules := filepath.Join(dir, "seccomp.json"), noNetwork
	if run.MayListen {
		rules = noConnections
	}
	errs, mounts := []error{os.WriteFile(profile, []byte(rules), 0o600)}, map[string]string{}
	maps.Copy(mounts, run.ReadOnly)
	for inContainer, data := range run.Files {
		mounts[inContainer] = filepath.Join(dir, "file-"+strconv.Itoa(len(errs)))
		// The directory keeps other users out. The image may name a user of its own.
		errs = append(errs, os.WriteFile(mounts[inContainer], data, 0o644))
	}
	run.ReadOnly = mounts
	return profile, errors.Join(errs...)
}

func (run Isolated) containerConfig(namespaces *api.NamespaceOption, seccompProfile string) *api.ContainerConfig {
	config := &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: "check"}, Image: &api.ImageSpec{Image: string(run.Image)},
		Command: run.Command, Args: run.Args, WorkingDir: run.WorkingDir, LogPath: "log",
		Linux: &api.LinuxContainerConfig{SecurityContext: &api.LinuxContainerSecurityContext{
			NamespaceOptions: namespaces, ReadonlyRootfs: true, NoNewPrivs: true,
			// kube-apiserver's binary has this as a file capability, and cannot be executed without it.
			Capabilities: &api.Capability{DropCapabilities: []string{"ALL"}, AddCapabilities: []string{"NET_BIND_SERVICE"}},
			Seccomp:      &api.SecurityProfile{ProfileType: api.SecurityProfile_Localhost, LocalhostRef: seccompProfile},
		}},
	}
	for name, value := range run.Env {
		config.Envs = append(config.Envs, &api.KeyValue{Key: name, Value: []byte(value)})
	}
	for inContainer, onNode := range run.ReadOnly {
		config.Mounts = append(config.Mounts, &api.Mount{ContainerPath: inContainer, HostPath: onNode, Readonly: true})
	}
	return config
}

// scratchParent prefers /run, which the runtime sees even when this process has a private /tmp.
func scratchParent() string {
	if os.Geteuid() == 0 {
		return "/run"
	}
	return ""
}

func (c *Client) awaitOutcome(ctx context.Context, id, logPath string, run Isolated) (Outcome, error) {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		response, err := call(ctx, callTimeout, c.runtime.ContainerStatus, &api.ContainerStatusRequest{ContainerId: id})
		log := LogTail(logPath, math.MaxInt)
		const signalled = 128
		switch code := response.GetStatus().GetExitCode(); {
		case run.StopWhen(log):
			return Outcome{Log: log}, nil
		case ctx.Err() != nil:
			return Outcome{}, ctx.Err()
			// A Go program that runs as process 1 and gets SIGTERM as it starts exits with code 2 and prints nothing.
		case err != nil, code > signalled, code != 0 && len(log) == 0:
			return Outcome{Ran: time.Since(start)}, ErrRemovedByKubelet
		case response.Status.GetState() == api.ContainerState_CONTAINER_EXITED, time.Since(start) > run.Limit:
			return Outcome{Failed: code != 0, Log: log}, nil
		}
	}
}

// cgroupParent returns a parent in the form that the runtime's cgroup driver wants.
func (c *Client) cgroupParent(ctx context.Context) string {
	var systemd bool
	response, err := call(ctx, callTimeout, c.runtime.RuntimeConfig, &api.RuntimeConfigRequest{})
	if err == nil && response.Linux != nil {
		systemd = response.Linux.CgroupDriver == api.CgroupDriver_SYSTEMD
	} else if config, err := kubelet.Discover(); err == nil {
		// containerd 1.x does not report its driver, but must use the same one as the kubelet.
		systemd = config.CgroupDriver == kubelet.Systemd
	}
	if systemd {
		return "system.slice"
	}
	return ""
}
