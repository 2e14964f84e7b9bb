package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/manifest"
	"kubestep/watch"
)

// Sandbox is a static pod's place in the runtime.
type Sandbox struct {
	ID, Namespace, Name, UID string
	Ready                    bool
	Labels                   map[string]string
	Containers               []Listed
}

// Listed is a container as a listing gives it. Its details change only with its State.
type Listed struct {
	ID      string
	State   api.ContainerState
	created int64
}

// StaticPods lists the sandboxes that come from manifest files, oldest first.
func (c *Client) StaticPods(ctx context.Context) ([]Sandbox, error) {
	// Containers first: the sandbox of each is then sure to be in the later list.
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
		members[item.PodSandboxId] = append(members[item.PodSandboxId], Listed{ID: item.Id, State: item.State, created: item.CreatedAt})
	}
	slices.SortFunc(listed.Items, func(a, b *api.PodSandbox) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	var sandboxes []Sandbox
	for _, item := range listed.Items {
		if item.Annotations["kubernetes.io/config.source"] != "file" {
			continue
		}
		slices.SortFunc(members[item.Id], func(a, b Listed) int { return cmp.Compare(a.created, b.created) })
		sandboxes = append(sandboxes, Sandbox{
			ID: item.Id, Namespace: item.Metadata.GetNamespace(), Name: item.Metadata.GetName(), UID: item.Metadata.GetUid(),
			Ready: item.State == api.PodSandboxState_SANDBOX_READY, Labels: item.Labels, Containers: members[item.Id],
		})
	}
	return sandboxes, nil
}

// Container describes a container, and reports false if it has been removed.
func (c *Client) Container(ctx context.Context, id string) (watch.Container, bool, error) {
	response, err := call(ctx, callTimeout, c.runtime.ContainerStatus, &api.ContainerStatusRequest{ContainerId: id, Verbose: true})
	if isGone(err) {
		return watch.Container{}, false, nil
	}
	if err != nil {
		return watch.Container{}, false, err
	}
	s := response.GetStatus()
	container := watch.Container{
		ID: id, Name: s.GetMetadata().GetName(),
		// A container that the runtime has lost track of may well be running.
		Running: s.GetState() == api.ContainerState_CONTAINER_RUNNING || s.GetState() == api.ContainerState_CONTAINER_UNKNOWN,
		Exited:  s.GetState() == api.ContainerState_CONTAINER_EXITED, ExitCode: int(s.GetExitCode()),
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
	reference := cmp.Or(s.GetImageId(), s.GetImageRef())
	if container.ImageID, err = c.ImageID(ctx, manifest.Image(reference)); err != nil {
		return watch.Container{}, false, err
	}
	container.ImageID = cmp.Or(container.ImageID, reference)
	// containerd and CRI-O both give the OCI spec here, though the API does not promise it.
	var info struct {
		RuntimeSpec struct{ Process struct{ Args []string } }
	}
	if json.Unmarshal([]byte(response.GetInfo()["info"]), &info) == nil {
		container.Args = info.RuntimeSpec.Process.Args
	}
	return container, true, nil
}

func isGone(err error) bool {
	return err != nil && (asCallError(err).Code() == codes.NotFound || strings.Contains(err.Error(), "not found"))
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
		err = fmt.Errorf("exit code %d: %.200s", response.ExitCode, strings.TrimSpace(string(response.Stdout)+string(response.Stderr)))
	}
	return err
}

// Stop sends a container SIGTERM, and SIGKILL after the grace period; with none, SIGKILL at once.
func (c *Client) Stop(ctx context.Context, id string, grace time.Duration) error {
	_, err := call(ctx, grace+callTimeout, c.runtime.StopContainer, &api.StopContainerRequest{ContainerId: id, Timeout: int64(grace.Seconds())})
	if isGone(err) {
		return nil
	}
	return err
}

// Remove deletes a container. The runtime leaves its log to the kubelet.
func (c *Client) Remove(ctx context.Context, container string) error {
	_, err := call(ctx, callTimeout, c.runtime.RemoveContainer, &api.RemoveContainerRequest{ContainerId: container})
	return err
}
