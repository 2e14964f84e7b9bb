// Package facts reads the state of this node for upgrade, status and doctor. It changes nothing.
package facts

import (
	"context"
	"path/filepath"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/skew"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/node/kubelet"
	"kubestep/watch"
)

// Runtime is the part of node.Node that ReadPods needs.
type Runtime interface {
	Observe(ctx context.Context, probed ...manifest.File) watch.Observation
	ImageID(ctx context.Context, image manifest.Image) (string, error)
}

// Node is the state of the node's files, its container runtime and its etcd.
type Node struct {
	Name  string
	Files []manifest.File
	// KubeletReadsFiles is false if Files are not in the kubelet's staticPodPath, and so say nothing of what runs.
	KubeletReadsFiles bool
	// Members are the control plane as Files define it.
	Members []skew.Member
	// Certificates are relative to the parent of the manifests directory.
	Certificates []cluster.Certificate

	// Observed is set by ReadPods or ListPods. Its Err says why the runtime could not be asked.
	Observed watch.Observation
	// ImageIDs has "" for an image that the node lacks.
	ImageIDs map[manifest.Image]string

	// Etcd is nil until ReadEtcd has run.
	Etcd *etcd.Cluster
	// ExternalEtcd says that the API server uses an etcd which no manifest here defines.
	ExternalEtcd bool
}

// Read describes the manifests of a directory, and reads the kubeconfig files and certificates beside them.
func Read(dir string, files []manifest.File, config kubelet.Config) *Node {
	return &Node{
		Name: config.NodeName, Files: files, KubeletReadsFiles: disk.SameFile(dir, config.StaticPodPath),
		Members:      cluster.LocalMembers(config.NodeName, files),
		Certificates: cluster.Certificates(filepath.Join(dir, "..")),
	}
}

// ReadPods asks the container runtime about the static pods and their images, and runs their probes.
func (n *Node) ReadPods(ctx context.Context, runtime Runtime) {
	// If two files define one pod, the kubelet runs the last, while Observe takes the probes from the first.
	decoded := slices.DeleteFunc(slices.Clone(n.Files), func(file manifest.File) bool { return file.Pod == nil })
	slices.Reverse(decoded)
	n.Observed = runtime.Observe(ctx, decoded...)
	n.readImages(ctx, runtime)
}

// ListPods is ReadPods without the probes, which Health needs.
func (n *Node) ListPods(ctx context.Context, runtime Runtime) {
	n.Observed = runtime.Observe(ctx)
	n.readImages(ctx, runtime)
}

func (n *Node) readImages(ctx context.Context, runtime Runtime) {
	n.ImageIDs = map[manifest.Image]string{}
	for _, file := range n.Files {
		for _, image := range file.Images() {
			if n.Observed.Err != "" {
				return
			}
			id, err := runtime.ImageID(ctx, image)
			n.ImageIDs[image] = id
			// A runtime that refuses a malformed name still works.
			if _, malformed := manifest.ParseImage(string(image)); err != nil && malformed == nil {
				n.Observed.Err = err.Error()
			}
		}
	}
}

// ReadEtcd asks the etcd that the given manifests run or, failing that, point the API server at.
// Outside tests, inspect is etcd.Inspect.
func (n *Node) ReadEtcd(
	ctx context.Context, files []manifest.File, inspect func(context.Context, etcd.Access) (etcd.Cluster, error),
) {
	access, err := etcd.Find(files)
	if err != nil {
		n.Etcd = &etcd.Cluster{Problem: err.Error()}
		return
	}
	members, _ := inspect(ctx, access) // the Cluster holds the reason
	n.Etcd, n.ExternalEtcd = &members, access.Member.DataDir == ""
}
