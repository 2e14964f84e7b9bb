// Package support lists the kinds of node and of cluster on which kubestep is tested. The lab's tests run each of
// them, docs/support.md is generated from them, and doctor looks a node up among them.
package support

import "strings"

// Security is a Linux security module.
type Security string

// The security modules.
const (
	NoModule          Security = "none"
	AppArmor          Security = "AppArmor"
	SELinux           Security = "SELinux enforcing"
	SELinuxPermissive Security = "SELinux permissive"
)

// Evidence says how a kind of node has been tested.
type Evidence string

// The kinds of evidence.
const (
	// Run means that the real programs were run.
	Run Evidence = "run"
	// Modelled means that a model of the runtime took its place.
	Modelled Evidence = "modelled"
	Untested Evidence = "untested"
)

// A Node is a kind of node.
type Node struct {
	// Runtime is the name that it gives through the CRI. In Nodes, Version is the start of its version.
	Runtime, Version string
	CgroupDriver     string
	CgroupVersion    int
	Security         Security
}

// A TestedNode is a kind of node that the lab can build.
type TestedNode struct {
	// Name is its value of LAB_NODE.
	Name string
	Node
	Evidence Evidence
	Note     string
}

// Nodes lists the kinds of node that `make test-all` runs. The first is the lab's default.
var Nodes = []TestedNode{
	{"containerd-2", Node{"containerd", "2.", "systemd", 1, NoModule}, Run, "Every other lab test runs on this kind too."},
	{"containerd-1.6", Node{"containerd", "1.6.", "cgroupfs", 1, NoModule}, Run, ""},
	{"cri-dockerd", Node{"docker", "28.", "systemd", 1, NoModule}, Run, "cri-dockerd 0.4.3"},
	{"cri-o-model", Node{"cri-o", "", "systemd", 1, NoModule}, Modelled, "CRI-O itself has not been run."},
	{"vm-apparmor", Node{"containerd", "2.", "systemd", 2, AppArmor}, Run, "A virtual machine, also with power cuts"},
	{"vm-selinux", Node{"containerd", "2.", "systemd", 2, SELinux}, Run, "A virtual machine, with Debian's policy"},
}

// EvidenceFor says how a kind of node has been tested. A security module that only logs changes nothing.
func EvidenceFor(node Node) Evidence {
	if node.Security == SELinuxPermissive {
		node.Security = NoModule
	}
	for _, tested := range Nodes {
		kind := node
		kind.Version = tested.Version
		if kind == tested.Node && strings.HasPrefix(strings.TrimPrefix(node.Version, "v"), tested.Version) {
			return tested.Evidence
		}
	}
	return Untested
}

// A Shape is a way of building a cluster.
type Shape struct {
	// Name is its value of LAB_SHAPE.
	Name, Description string
}

// Shapes lists the clusters that `make test-all` upgrades by a patch and by a minor.
var Shapes = []Shape{
	{"haproxy", "Three control-plane nodes behind haproxy, which `admin.conf` points at"},
	{"keepalived", "Three control-plane nodes that each run haproxy, and hold its address with keepalived"},
	{"worker", "As `haproxy`, with kube-proxy and a worker whose pods keep calling the `kubernetes` Service"},
	{"external-etcd", "One control-plane node, and three etcd members on hosts of their own"},
	{"loaded", "One node with 50,000 objects and 300 MB in etcd, 100 CRDs, 200 watches, an admission webhook, " +
		"an aggregated API that is down, audit logging and encryption at rest"},
}
