// Package node observes the machine it runs on: the container runtime, the
// kubelet and its journal, the manifest and pod log directories, and probes.
package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"kubestep/manifest"
	"kubestep/node/cri"
	"kubestep/node/imagecheck"
	"kubestep/node/kubelet"
	"kubestep/watch"
)

// Node is this machine. Observe and Wait are for one goroutine; the rest is safe from several.
type Node struct {
	Config  kubelet.Config
	runtime *cri.Client
	trials  imagecheck.Checker

	wake chan struct{}
	stop context.CancelFunc

	mu     sync.Mutex
	events []watch.Event

	podIDs     map[string]string   // by UID, of every pod seen
	teardowns  map[string]teardown // by UID
	containers map[cri.Listed]watch.Container
	owned      sync.Map // of ownedPort
}

// Open finds the kubelet's configuration and its runtime.
func Open() (*Node, error) {
	config, err := kubelet.Discover()
	if err != nil {
		return nil, err
	}
	runtime, err := cri.Dial(config.RuntimeEndpoint, config.ImageEndpoint)
	if err != nil {
		return nil, err
	}
	return &Node{
		Config: config, runtime: runtime, trials: imagecheck.Checker{Runtime: runtime}, wake: make(chan struct{}, 1), stop: func() {},
		podIDs: map[string]string{}, teardowns: map[string]teardown{}, containers: map[cri.Listed]watch.Container{},
	}, nil
}

// Close stops following and disconnects.
func (n *Node) Close() {
	n.stop()
	n.runtime.Close()
}

// Wait returns when something may have changed, and after limit at the latest.
func (n *Node) Wait(ctx context.Context, limit time.Duration) {
	select {
	case <-n.wake:
	case <-time.After(limit):
	case <-ctx.Done():
	}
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

// Try asks a manifest's image, which must be on the node, whether it accepts the flags.
func (n *Node) Try(ctx context.Context, file manifest.File) (imagecheck.Verdict, error) {
	return n.trials.Ask(ctx, file)
}

// Stop sends a container SIGTERM, and SIGKILL after the grace period.
func (n *Node) Stop(ctx context.Context, container string, grace time.Duration) error {
	return n.runtime.Stop(ctx, container, grace)
}

// Remove deletes a container that has exited.
func (n *Node) Remove(ctx context.Context, container string) error {
	return n.runtime.Remove(ctx, container)
}
