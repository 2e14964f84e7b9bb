package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Each behaviour names the file of cri-o/cri-o, at commit f954a17e50, in which it is. The configuration is that of
// CRI-O's packages: the systemd cgroup manager, and a signature policy.

func checkRequest(request proto.Message) error {
	switch r := request.(type) {
	case *api.CreateContainerRequest: // server/container_create.go, verifyImageSignature
		if r.GetConfig().GetImage().GetUserSpecifiedImage() == "" {
			return errors.New("user specified image not specified, cannot verify image signature")
		}
	case *api.RunPodSandboxRequest: // internal/config/cgmgr/systemd_linux.go, SandboxCgroupPath
		if parent := r.GetConfig().GetLinux().GetCgroupParent(); parent != "" && !strings.HasSuffix(parent, ".slice") {
			return fmt.Errorf("the systemd cgroup manager did not receive a slice as parent: %s", parent)
		}
	case *api.ImageStatusRequest: // server/image_status.go
		if r.GetImage().GetImage() == "" {
			return errors.New("no image specified")
		}
	}
	return nil
}

func rewriteError(request proto.Message, err error) error {
	if status.Code(err) != codes.NotFound {
		return err
	}
	switch r := request.(type) {
	case *api.StopContainerRequest, *api.RemoveContainerRequest: // server/container_stop.go and container_remove.go
		return nil
	case *api.ContainerStatusRequest: // server/container_status.go
		return status.Errorf(codes.NotFound, "could not find container %q: ID does not exist", r.ContainerId)
	case *api.PodSandboxStatusRequest: // server/sandbox_status.go
		return status.Errorf(codes.NotFound, "could not find pod %q: ID does not exist", r.PodSandboxId)
	}
	return err
}

func rewriteResponse(response proto.Message) {
	switch r := response.(type) {
	case *api.VersionResponse: // server/version.go
		r.RuntimeName, r.RuntimeVersion = "cri-o", "1.34.0-model"
	case *api.ImageStatusResponse: // server/image_status.go
		if r.Image != nil {
			r.Image.Id = bare(r.Image.Id)
		}
	case *api.ListImagesResponse: // server/image_list.go
		for _, image := range r.Images {
			image.Id = bare(image.Id)
		}
	case *api.ContainerStatusResponse: // server/container_status.go
		s := r.Status
		// The image goes by one of its names, which need not be the one that the pod asked for.
		s.ImageId, s.ImageRef, s.Image = bare(s.ImageId), bare(s.ImageRef), &api.ImageSpec{Image: s.GetImage().GetImage()}
		var info struct {
			SandboxID   string          `json:"sandboxID"`
			PID         int             `json:"pid"`
			RuntimeSpec json.RawMessage `json:"runtimeSpec"`
		}
		if json.Unmarshal([]byte(r.Info["info"]), &info) == nil {
			text, _ := json.Marshal(info)
			r.Info = map[string]string{"info": string(text)}
		}
	}
}

// bare returns an image's ID as CRI-O writes it.
func bare(id string) string { return strings.TrimPrefix(id, "sha256:") }
