package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/manifest"
	"kubestep/watch"
)

// Sandbox is the pod sandbox of a static pod.
type Sandbox struct {
	ID, Namespace, Name, UID string
	Ready                    bool
	Labels                   map[string]string
	Containers               []Listed
}

// Listed is a container as ListContainers returns it. Its details change only when its State does.
type Listed struct {
	ID      string
	State   api.ContainerState
	created int64
}

// StaticPods lists the sandboxes that come from manifest files, oldest first.
func (c *Client) StaticPods(ctx context.Context) ([]Sandbox, error) {
	// Containers are listed first, so that the sandbox of each is sure to be in the later list.
	containers, err := call(ctx, callTimeout, c.runtime.ListContainers, &api.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	listed, err := call(ctx, callTimeout, c.runtime.ListPodSandbox, &api.ListPodSandboxRequest{})
	if err != nil {
		return nil, err
	}
	members := map[string][]Listed{}
	for _, item := range containers.Containers {
		container := Listed{ID: item.Id, State: item.State, created: item.CreatedAt}
		members[item.PodSandboxId] = append(members[item.PodSandboxId], container)
	}
	slices.SortFunc(listed.Items, func(a, b *api.PodSandbox) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	var sandboxes []Sandbox
	for _, item := range listed.Items {
		if item.Annotations["kubernetes.io/config.source"] != "file" {
			continue
		}
		slices.SortFunc(members[item.Id], func(a, b Listed) int { return cmp.Compare(a.created, b.created) })
		sandboxes = append(sandboxes, Sandbox{
			ID: item.Id, UID: item.Metadata.GetUid(), Namespace: item.Metadata.GetNamespace(), Name: item.Metadata.GetName(),
			Ready: item.State == api.PodSandboxState_SANDBOX_READY, Labels: item.Labels, Containers: members[item.Id],
		})
	}
	return sandboxes, nil
}

// Container describes a container, and reports false if it has been removed.
func (c *Client) Container(ctx context.Context, id string) (watch.Container, bool, error) {
	request := &api.ContainerStatusRequest{ContainerId: id, Verbose: true}
	response, err := call(ctx, callTimeout, c.runtime.ContainerStatus, request)
	if isGone(err) {
		return watch.Container{}, false, nil
	}
	if err != nil {
		return watch.Container{}, false, err
	}
	s := response.GetStatus()
	state := s.GetState()
	container := watch.Container{
		ID: id, Name: s.GetMetadata().GetName(),
		// A container that the runtime has lost track of may well be running.
		Running: state == api.ContainerState_CONTAINER_RUNNING || state == api.ContainerState_CONTAINER_UNKNOWN,
		Exited:  state == api.ContainerState_CONTAINER_EXITED, ExitCode: int(s.GetExitCode()),
		Image:   cmp.Or(s.GetImage().GetUserSpecifiedImage(), s.GetImage().GetImage()),
		Message: s.GetMessage(), LogPath: s.GetLogPath(),
	}
	if s.GetStartedAt() != 0 {
		container.Started = time.Unix(0, s.GetStartedAt())
	}
	if s.GetReason() == "OOMKilled" {
		container.Message = "it ran out of memory"
	}
	// The reference is an ID or a digest, depending on the runtime and on how the image arrived.
	// cri-dockerd puts a scheme before it, which Docker itself does not accept.
	reference := cmp.Or(s.GetImageId(), s.GetImageRef())
	reference = strings.TrimPrefix(strings.TrimPrefix(reference, "docker-pullable://"), "docker://")
	container.ImageID, err = c.ImageID(ctx, manifest.Image(reference))
	if err != nil {
		return watch.Container{}, false, err
	}
	container.ImageID = cmp.Or(container.ImageID, reference)
	// containerd and CRI-O both return the OCI spec here, though the API does not promise it. cri-dockerd does not.
	var info struct {
		RuntimeSpec struct{ Process struct{ Args []string } }
	}
	if json.Unmarshal([]byte(response.GetInfo()["info"]), &info) == nil {
		container.Args = info.RuntimeSpec.Process.Args
	}
	return container, true, nil
}

// goneMessages are for the runtimes that do not use the code NotFound: older containerd, and cri-dockerd.
var goneMessages = regexp.MustCompile(`not found|No such container`)

func isGone(err error) bool {
	return err != nil && (status.Code(err) == codes.NotFound || goneMessages.MatchString(err.Error()))
}

// SandboxIP returns the address of a pod that has a network of its own.
func (c *Client) SandboxIP(ctx context.Context, id string) (string, error) {
	response, err := call(ctx, callTimeout, c.runtime.PodSandboxStatus, &api.PodSandboxStatusRequest{PodSandboxId: id})
	return response.GetStatus().GetNetwork().GetIp(), err
}

// Exec runs a command in a container, and fails unless it exits 0.
func (c *Client) Exec(ctx context.Context, id string, command []string, timeout time.Duration) error {
	response, err := call(ctx, timeout+callTimeout, c.runtime.ExecSync,
		&api.ExecSyncRequest{ContainerId: id, Cmd: command, Timeout: int64(timeout.Seconds())})
	if err == nil && response.ExitCode != 0 {
		output := strings.TrimSpace(string(response.Stdout) + string(response.Stderr))
		err = fmt.Errorf("exit code %d: %.200s", response.ExitCode, output)
	}
	return err
}

// Stop sends a container SIGTERM, and SIGKILL after the grace period; with none, SIGKILL at once.
func (c *Client) Stop(ctx context.Context, id string, grace time.Duration) error {
	request := &api.StopContainerRequest{ContainerId: id, Timeout: int64(grace.Seconds())}
	_, err := call(ctx, grace+callTimeout, c.runtime.StopContainer, request)
	if isGone(err) {
		return nil
	}
	return err
}

// Remove deletes a container. cri-dockerd deletes its log too, which the others leave to the kubelet.
func (c *Client) Remove(ctx context.Context, container string) error {
	_, err := call(ctx, callTimeout, c.runtime.RemoveContainer, &api.RemoveContainerRequest{ContainerId: container})
	if isGone(err) {
		return nil
	}
	return err
}
