package cluster

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/manifest"
)

// Inventory is what runs in a cluster. The zero value is an empty cluster.
type Inventory struct {
	// Nodes are sorted by name.
	Nodes []Node
	// Instances are sorted by node. They include an API server for every control-plane node, even if it has no mirror
	// pod.
	Instances []Instance

	// Live is false for an inventory read from saved kubectl output, which has none of the fields below.
	Live    bool
	Leaders []Leader
	// Lock is nil when nobody holds it.
	Lock *Holder
	// Config is nil when the cluster has no usable kubeadm-config; ConfigErr then says why.
	Config    *kubeadm.Config
	ConfigErr error
}

// Node is one Node object.
type Node struct {
	Name         string
	ControlPlane bool
	Kubelet      manifest.Version
	// Finished is the version for which Client.Finish last ran there.
	Finished        manifest.Version
	Ready, Cordoned bool
	// Patches is its directory for kubeadm's flag of that name, and Patched is what RecordPatches was given with it.
	Patches string
	Patched []string
	// Images are those that the kubelet of a control-plane node reports, which are by default its 50 largest.
	Images  []manifest.Image
	address string
}

// Source says how an instance's version was learned.
type Source string

// The sources.
const (
	FromPod    Source = "pod"    // a mirror pod can be many seconds behind
	FromServer Source = "server" // the API server itself
	FromNode   Source = "node"   // Inventory.Override
	NotSeen    Source = "none"
)

// Instance is a control-plane static pod, a cloud controller manager or a kube-proxy.
type Instance struct {
	skew.Member
	Source Source
	Image  manifest.Image
	Ready  bool
	// URL is where an API server listens.
	URL string
	// Problem says why an API server that was asked is not Ready.
	Problem string
	// Pod is the mirror pod of a static pod, if there is one.
	Pod *corev1.Pod
}

// Inventory lists the cluster, and asks each API server for its own version and
// health. From then on the client also fails over to those servers.
func (c *Client) Inventory(ctx context.Context) (*Inventory, error) {
	inv := &Inventory{Live: true}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return eachItem(groupCtx, c, nodesPath, &corev1.NodeList{}, func(node *corev1.Node) error {
			inv.addNode(node)
			return nil
		})
	})
	group.Go(func() error {
		return eachItem(groupCtx, c, systemPodsPath, &corev1.PodList{}, func(pod *corev1.Pod) error {
			inv.addPod(pod)
			return nil
		})
	})
	group.Go(func() (err error) {
		inv.Lock, err = c.LockHolder(groupCtx)
		return err
	})
	group.Go(func() error { return c.readConfig(groupCtx, inv) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	inv.linkPodsToNodes()
	c.queryAPIServers(ctx, inv)
	for _, component := range elected {
		election := inv.election(component)
		if election.Disabled {
			continue
		}
		leader, err := c.Leader(ctx, election)
		if err != nil {
			return nil, err
		}
		inv.Leaders = append(inv.Leaders, leader)
	}
	return inv, nil
}

// Of returns the instances of one component.
func (inv *Inventory) Of(component manifest.Component) []Instance {
	var instances []Instance
	for _, instance := range inv.Instances {
		if instance.Component == component {
			instances = append(instances, instance)
		}
	}
	return instances
}

// Uncommitted returns the nodes on which a component behaves as an older minor than its binary, and one such component.
func (inv *Inventory) Uncommitted() (nodes []string, example skew.Member) {
	for _, instance := range inv.Instances {
		if instance.Emulates() {
			nodes, example = append(nodes, instance.Node), instance.Member
		}
	}
	return slices.Compact(nodes), example
}

// ControlPlane returns the control-plane nodes.
func (inv *Inventory) ControlPlane() []Node {
	var nodes []Node
	for _, node := range inv.Nodes {
		if node.ControlPlane {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Override replaces what the cluster reports about some members with what their own node shows; see LocalMembers. A
// member of unknown version keeps the version that the cluster reports.
//
// Other nodes' kubeconfig files cannot be read from here. So if this node's controller manager or scheduler connects
// through a load balancer, those on the other nodes are assumed to do the same.
func (inv *Inventory) Override(members ...skew.Member) {
	for _, m := range members {
		i := inv.index(m.Component, m.Node)
		if i < 0 {
			i = len(inv.Instances)
			inv.Instances = append(inv.Instances, Instance{Member: m, Source: NotSeen})
		}
		own := &inv.Instances[i]
		own.Emulated, own.LocalOnly = m.Emulated, m.LocalOnly
		if !m.Version.IsZero() {
			own.Version, own.Source = m.Version, FromNode
		}
		for j := range inv.Instances {
			if other := &inv.Instances[j]; other.Component == m.Component && !m.LocalOnly {
				other.LocalOnly = false
			}
		}
	}
	inv.sortInstances()
}

// Skew returns the cluster as the skew policy sees it.
func (inv *Inventory) Skew() skew.Cluster {
	members := make([]skew.Member, 0, len(inv.Instances)+len(inv.Nodes))
	for _, instance := range inv.Instances {
		members = append(members, instance.Member)
	}
	for _, node := range inv.Nodes {
		members = append(members, skew.Member{Component: skew.Kubelet, Node: node.Name, Version: node.Kubelet})
	}
	return skew.Cluster{Members: members}
}

func (inv *Inventory) index(component manifest.Component, node string) int {
	return slices.IndexFunc(inv.Instances, func(i Instance) bool { return i.Component == component && i.Node == node })
}

func (inv *Inventory) sortInstances() {
	slices.SortStableFunc(inv.Instances, func(a, b Instance) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Component, b.Component))
	})
}
