package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Node returns the node of that name, or the zero Node.
func (inv *Inventory) Node(name string) Node {
	if i := slices.IndexFunc(inv.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return inv.Nodes[i]
	}
	return Node{}
}

// NodeInventory is the part of the Inventory that a worker's kubelet may read: its own Node, kubeadm-config, and the
// version of whichever API server answers.
func (c *Client) NodeInventory(ctx context.Context, name string) (*Inventory, error) {
	node, err := c.readNode(ctx, name)
	if err != nil {
		return nil, err
	}
	inv := &Inventory{Live: true, Nodes: []Node{node}}
	c.queryAPIServers(ctx, inv)
	return inv, c.readConfig(ctx, inv)
}

func (c *Client) readNode(ctx context.Context, name string) (Node, error) {
	var object corev1.Node
	err := c.get(ctx, nodesPath+"/"+name, &object)
	return newNode(&object), err
}

// Heartbeat returns a node, and the time on its own clock at which its kubelet last renewed its lease.
func (c *Client) Heartbeat(ctx context.Context, name string) (node Node, renewed time.Time, err error) {
	var lease coordinationv1.Lease
	if err = c.get(ctx, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+name, &lease); err == nil {
		node, err = c.readNode(ctx, name)
	}
	if lease.Spec.RenewTime != nil {
		renewed = lease.Spec.RenewTime.Time
	}
	return node, renewed, err
}

// SetCordoned cordons or uncordons a node.
func (c *Client) SetCordoned(ctx context.Context, name string, cordoned bool) error {
	return c.patch(ctx, nodesPath+"/"+name, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, cordoned))
}

// A Drain says how to evict a node's pods. Package drain does that.
type Drain struct {
	Kubeconfig string `json:"-"`
	Node       string `json:"-"`
	// These allow the eviction of pods that lose their emptyDir volumes, and of pods that no controller starts again.
	DeleteEmptyDirData bool `json:"deleteEmptyDirData,omitempty"`
	DeleteUnmanaged    bool `json:"deleteUnmanaged,omitempty"`
}
