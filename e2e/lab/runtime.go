package lab

import (
	"context"
	"encoding/json"
	"regexp"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Container is what the runtime knows of a running container.
type Container struct {
	ID string
	// Image is one of the image's names. Where it has several, compare ImageID with Node.ImageID.
	Image    string
	ImageID  string
	PodUID   string
	Restarts int
	// PID is the process's ID on the node.
	PID int
}

// Running is the container of a static pod, such as "kube-apiserver". It fails the test unless exactly one runs.
func (n *Node) Running(pod string) Container {
	n.t.Helper()
	containers := n.Containers(pod)
	if len(containers) != 1 {
		n.t.Fatalf("%s runs %d containers for %s, want 1: %+v", n.Name, len(containers), pod, containers)
	}
	return containers[0]
}

// Containers are the running containers of a static pod, named as in its manifest.
func (n *Node) Containers(pod string) []Container {
	n.t.Helper()
	var containers []Container
	n.askRuntime(func(ctx context.Context, conn *grpc.ClientConn) error {
		client := cri.NewRuntimeServiceClient(conn)
		list, err := client.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{
			State:         &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING},
			LabelSelector: map[string]string{"io.kubernetes.pod.name": pod + "-" + n.Name},
		}})
		if err != nil {
			return err
		}
		for _, listed := range list.GetContainers() {
			container, err := describe(ctx, client, listed)
			if err != nil {
				return err
			}
			containers = append(containers, container)
		}
		return nil
	})
	return containers
}

func describe(ctx context.Context, client cri.RuntimeServiceClient, listed *cri.Container) (Container, error) {
	response, err := client.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: listed.GetId(), Verbose: true})
	if err != nil {
		return Container{}, err
	}
	var info struct {
		PID int `json:"pid"`
	}
	err = json.Unmarshal([]byte(response.GetInfo()["info"]), &info)
	return Container{
		ID:       listed.GetId(),
		Image:    response.GetStatus().GetImage().GetImage(),
		ImageID:  listed.GetImageRef(),
		PodUID:   listed.GetLabels()["io.kubernetes.pod.uid"],
		Restarts: int(listed.GetMetadata().GetAttempt()),
		PID:      info.PID,
	}, err
}

// Kill sends SIGKILL to the process of a static pod's container.
func (n *Node) Kill(pod string) {
	n.t.Helper()
	n.Must("kill", "-KILL", strconv.Itoa(n.Running(pod).PID))
}

var release = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Version asks the very binary that runs a component for its release, and returns it without a "v".
func (n *Node) Version(component string) string {
	n.t.Helper()
	return release.FindString(n.Must("/proc/"+strconv.Itoa(n.Running(component).PID)+"/exe", "--version"))
}

// RequireKubernetes fails the test unless the API server, controller manager and scheduler all run a release.
func (n *Node) RequireKubernetes(want string) {
	n.t.Helper()
	for _, component := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if got := n.Version(component); got != want {
			n.t.Fatalf("%s on %s is %s, want %s", component, n.Name, got, want)
		}
	}
}

// ImageID is the ID of an image on the node, or "" if the node does not have it.
func (n *Node) ImageID(ref string) string {
	n.t.Helper()
	var id string
	n.askRuntime(func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := cri.NewImageServiceClient(conn).ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: ref}})
		id = response.GetImage().GetId()
		return err
	})
	return id
}

// RemoveImage deletes an image from the node, under all of its names.
func (n *Node) RemoveImage(ref string) {
	n.t.Helper()
	n.askRuntime(func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := cri.NewImageServiceClient(conn).RemoveImage(ctx, &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: ref}})
		return err
	})
}

// The harness does not use kubestep's own runtime adapter, so that a fault there cannot vouch for itself.
func (n *Node) askRuntime(ask func(context.Context, *grpc.ClientConn) error) {
	n.t.Helper()
	root := succeeded(n.t, mustLab(n.t, "root", n.Name))
	conn, err := grpc.NewClient("unix://"+root+"/run/containerd/containerd.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		n.t.Fatalf("connecting to the runtime of %s: %v", n.Name, err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := ask(ctx, conn); err != nil {
		n.t.Fatalf("asking the runtime of %s: %v", n.Name, err)
	}
}
