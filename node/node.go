// Package node observes the machine it runs on: the container runtime, the
// kubelet and its journal, the manifest and pod log directories, and probes.
package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"kubestep/manifest"
	"kubestep/node/cri"
	"kubestep/node/kubelet"
	"kubestep/node/rehearsal"
	"kubestep/watch"
)

// Node is this machine. Observe and Wait are for one goroutine; the rest is safe from several.
type Node struct {
	Config     kubelet.Config
	runtime    *cri.Client
	cgroupRoot string

	// Follow's goroutines share these with Observe and Wait.
	stop      context.CancelFunc
	following atomic.Bool // every source of changes works
	changed   chan struct{}
	mu        sync.Mutex // guards events
	events    []watch.Event

	// Observe and Wait keep these from one call to the next.
	lastChange  time.Time
	runtimeDown bool
	podIDs      map[string]string   // by UID, of every pod seen
	teardowns   map[string]teardown // by UID
	containers  map[cri.Listed]watch.Container
	owned       sync.Map // of ownedPort
}

// Open finds the kubelet's configuration and its runtime.
func Open(overrides kubelet.Overrides) (*Node, error) {
	config, err := kubelet.Discover(overrides)
	if err != nil {
		return nil, err
	}
	runtime, err := cri.Dial(config.RuntimeEndpoint, config.ImageEndpoint)
	if err != nil {
		return nil, err
	}
	return newNode(config, runtime), nil
}

func newNode(config kubelet.Config, runtime *cri.Client) *Node {
	return &Node{
		Config: config, runtime: runtime, cgroupRoot: "/sys/fs/cgroup",
		stop: func() {}, changed: make(chan struct{}, 1), podIDs: map[string]string{}, teardowns: map[string]teardown{},
	}
}

// Close stops following and disconnects.
func (n *Node) Close() {
	n.stop()
	n.runtime.Close()
}

// ImageID returns an image's ID, or "" if it is not on the node.
func (n *Node) ImageID(ctx context.Context, image manifest.Image) (string, error) {
	return n.runtime.ImageID(ctx, image)
}

// Pull fetches an image with the credentials that the kubelet would use.
func (n *Node) Pull(ctx context.Context, image manifest.Image) error {
	credentials, credentialsErr := n.Config.Credentials(ctx, string(image))
	if err := n.runtime.Pull(ctx, image, credentials); err != nil {
		return errors.Join(err, credentialsErr)
	}
	return nil
}

// Rehearse runs a control plane beside the real one. It returns an error if that cannot be done.
func (n *Node) Rehearse(ctx context.Context, request rehearsal.Request) (rehearsal.Verdict, error) {
	return rehearsal.OnNode(n.runtime, n.Config.NodeName, nodeIP()).Rehearse(ctx, request)
}

// Stop sends a container SIGTERM, and SIGKILL after the grace period.
func (n *Node) Stop(ctx context.Context, container string, grace time.Duration) error {
	return n.runtime.Stop(ctx, container, grace)
}

// Remove deletes a container that has exited.
func (n *Node) Remove(ctx context.Context, container string) error {
	return n.runtime.Remove(ctx, container)
}
