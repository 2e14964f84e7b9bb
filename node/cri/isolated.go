package cri

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	// RunAs is the user, the groups and the SELinux label of the pod that this run stands for.
	RunAs corev1.PodSecurityContext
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
	profile, mounts, err := run.writeFiles(dir)
	if err != nil {
		return Outcome{}, err
	}
	namespaces := &api.NamespaceOption{Network: api.NamespaceMode_NODE, Pid: api.NamespaceMode_CONTAINER}
	config := &api.PodSandboxConfig{
		Metadata:     &api.PodSandboxMetadata{Name: "kubestep-image-check", Namespace: "kube-system", Uid: rand.Text()},
		LogDirectory: dir,
		Linux: &api.LinuxPodSandboxConfig{
			CgroupParent:    c.cgroupParent(ctx),
			SecurityContext: &api.LinuxSandboxSecurityContext{NamespaceOptions: namespaces, SelinuxOptions: run.label()},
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
		PodSandboxId: id, SandboxConfig: config, Config: run.containerConfig(namespaces, profile, mounts),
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

// writeFiles puts the seccomp profile and Files in a directory, and returns every mount of the run.
func (run Isolated) writeFiles(dir string) (profile string, mounts []*api.Mount, err error) {
	profile, rules := filepath.Join(dir, "seccomp.json"), noNetwork
	if run.MayListen {
		rules = noConnections
	}
	errs := []error{os.WriteFile(profile, []byte(rules), 0o600)}
	for inContainer, onNode := range run.ReadOnly {
		mounts = append(mounts, &api.Mount{ContainerPath: inContainer, HostPath: onNode, Readonly: true})
	}
	for inContainer, data := range run.Files {
		// The directory keeps other users out. Only these copies are relabelled, and never a file of the node.
		copied := filepath.Join(dir, "file-"+strconv.Itoa(len(errs)))
		errs = append(errs, os.WriteFile(copied, data, 0o644))
		mounts = append(mounts,
			&api.Mount{ContainerPath: inContainer, HostPath: copied, Readonly: true, SelinuxRelabel: true})
	}
	return profile, mounts, errors.Join(errs...)
}

func (run Isolated) label() *api.SELinuxOption {
	options := run.RunAs.SELinuxOptions
	if options == nil {
		return nil
	}
	return &api.SELinuxOption{User: options.User, Role: options.Role, Type: options.Type, Level: options.Level}
}

func (run Isolated) containerConfig(
	namespaces *api.NamespaceOption, seccompProfile string, mounts []*api.Mount,
) *api.ContainerConfig {
	security := &api.LinuxContainerSecurityContext{
		NamespaceOptions: namespaces, ReadonlyRootfs: true, NoNewPrivs: true,
		SelinuxOptions: run.label(), SupplementalGroups: run.RunAs.SupplementalGroups,
		// kube-apiserver's binary has the first as a file capability, and cannot be executed without it.
		// With the second, root reads the keys that another user owns, as it does in the real pod.
		Capabilities: &api.Capability{
			DropCapabilities: []string{"ALL"}, AddCapabilities: []string{"NET_BIND_SERVICE", "DAC_OVERRIDE"},
		},
		Seccomp: &api.SecurityProfile{ProfileType: api.SecurityProfile_Localhost, LocalhostRef: seccompProfile},
	}
	if user := run.RunAs.RunAsUser; user != nil {
		security.RunAsUser = &api.Int64Value{Value: *user}
		if group := run.RunAs.RunAsGroup; group != nil { // the CRI takes no group without a user
			security.RunAsGroup = &api.Int64Value{Value: *group}
		}
	}
	config := &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: "check"}, Image: imageSpec(run.Image),
		Command: run.Command, Args: run.Args, WorkingDir: run.WorkingDir, LogPath: "log", Mounts: mounts,
		Linux: &api.LinuxContainerConfig{SecurityContext: security},
	}
	for name, value := range run.Env {
		config.Envs = append(config.Envs, &api.KeyValue{Key: name, Value: []byte(value)})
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
