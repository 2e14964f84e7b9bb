// Package lab drives scripts/lab from Go: it boots real kubeadm clusters and runs commands on their nodes.
// A method that returns no error fails the test when the lab itself does not work. See docs/lab.md.
package lab

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"kubestep/internal/labtest"
)

// T is the part of testing.TB that the harness needs.
type T interface {
	labtest.T
	Logf(format string, args ...any)
	Cleanup(func())
	Failed() bool
}

// Options describe a cluster. A version may be a minor, which stands for the lab's newest patch of it.
type Options struct {
	// Version is the release of the control plane, the kubelet, kubeadm and kubectl.
	Version string
	// Nodes is 1 if unset.
	Nodes int
	// Etcd is, if unset, the lab's oldest patch of the minor that kubeadm pairs with Version.
	Etcd string
	// Kind and Shape are values of LAB_NODE and LAB_SHAPE. If Kind is unset, the environment's is used.
	Kind, Shape string
	// Once says that no other test asks for this kind of cluster, so that saving a copy would only cost time.
	Once bool
}

// Cluster is a running cluster. A machine has one at a time.
type Cluster struct {
	// Nodes are cp1, cp2 and so on.
	Nodes []*Node
	t     T
}

// Start is Boot, with the kubestep under test on every node's PATH.
func Start(t T, options Options) *Cluster {
	t.Helper()
	RequireHost(t)
	kubestep.build(t) // before the lock is taken, as others may be waiting for it
	return Reserve(t).Start(t, options)
}

// Boot reserves the lab for a test and boots a fresh cluster in it.
func Boot(t T, options Options) *Cluster {
	t.Helper()
	return Reserve(t).Boot(t, options)
}

// A Reservation is the right to use the lab. Subtests can boot one cluster after another under it.
type Reservation struct {
	// Release takes the lab down, unless LAB_KEEP is set, and frees it for others. The end of the test does so too.
	Release func()
}

// Reserve waits for the lab to be free, and holds it.
func Reserve(t T) Reservation {
	t.Helper()
	RequireHost(t)
	unlock := lock(t)
	release := sync.OnceFunc(func() {
		defer unlock()
		if os.Getenv("LAB_KEEP") != "" {
			t.Logf("the lab is still up: try `scripts/lab/lab exec cp1 bash`, then `scripts/lab/lab down`")
			return
		}
		mustLab(t, "down")
	})
	t.Cleanup(release)
	return Reservation{Release: release}
}

// Start is Boot, with the kubestep under test on every node's PATH.
func (r Reservation) Start(t T, options Options) *Cluster {
	t.Helper()
	kubestep.build(t)
	cluster := r.Boot(t, options)
	kubestep.install(t)
	return cluster
}

// Boot replaces whatever runs in the lab with a fresh cluster. One node is returned as soon as it works
// (see WaitHealthy). Several judge each other by their pods' status, so they are returned Ready (see WaitReady).
func (Reservation) Boot(t T, options Options) *Cluster {
	t.Helper()
	count := cmp.Or(options.Nodes, 1)
	args := []string{"init", labtest.KubeVersion(t, options.Version), strconv.Itoa(count)}
	if options.Once {
		args[0] = "form"
	}
	if options.Etcd != "" {
		args = append(args, labtest.EtcdVersion(t, options.Etcd))
	}
	cluster := &Cluster{}
	for i := 1; i <= count; i++ {
		cluster.Nodes = append(cluster.Nodes, &Node{Name: fmt.Sprint("cp", i), Address: fmt.Sprint("10.77.0.1", i)})
	}
	cluster = cluster.With(t)
	if err := os.RemoveAll(Share()); err != nil {
		t.Fatalf("emptying the share: %v", err)
	}
	if err := os.MkdirAll(Share(), 0o755); err != nil {
		t.Fatalf("making the share: %v", err)
	}
	command := []string{"env", "LAB_NODE=" + cmp.Or(options.Kind, os.Getenv("LAB_NODE")), "LAB_SHAPE=" + options.Shape, "scripts/lab/lab"}
	result := start(t, longLimit, Repository(t), nil, append(command, args...)).wait(t) // the first one builds the lab
	succeeded(t, result)
	t.Logf("%s", result.Stderr)
	if count > 1 {
		cluster.WaitReady()
	}
	return cluster
}

// RequireHost skips the test, or in CI fails it, where there can be no node.
func RequireHost(t T) {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" || os.Geteuid() != 0 {
		labtest.Unavailable(t, "its nodes need root on linux/amd64")
	}
}

// With returns the same cluster for use by another test, which prints the state of the nodes if it fails.
func (c *Cluster) With(t T) *Cluster {
	cluster := &Cluster{t: t}
	for _, node := range c.Nodes {
		cluster.Nodes = append(cluster.Nodes, node.With(t))
	}
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		for _, node := range cluster.Nodes {
			t.Logf("%s", node.Diagnostics())
		}
	})
	return cluster
}

// WaitHealthy waits for every running node as Node.WaitHealthy does.
func (c *Cluster) WaitHealthy() {
	c.t.Helper()
	mustLab(c.t, "wait")
}

// WaitReady waits until Kubernetes calls every control-plane pod Ready, 10 to 20 s after it serves.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	mustLab(c.t, "ready")
}

// StartProxy installs kubeadm's kube-proxy add-on and waits until the kubernetes Service answers at ServiceAddress.
func (c *Cluster) StartProxy() {
	c.t.Helper()
	mustLab(c.t, "proxy")
}

// StartCoreDNS gives CoreDNS two pods, and a Corefile that differs from kubeadm's.
func (c *Cluster) StartCoreDNS() {
	c.t.Helper()
	mustLab(c.t, "coredns")
}

// Join adds a control-plane node with kubeadm, and waits until it serves.
func (c *Cluster) Join(version string) *Node {
	c.t.Helper()
	number := len(c.Nodes) + 1
	node := &Node{Name: fmt.Sprint("cp", number), Address: fmt.Sprint("10.77.0.1", number), t: c.t}
	mustLab(c.t, "join", node.Name, version)
	return node
}

// Worker returns the node w1 of the shape "worker".
func (c *Cluster) Worker() *Node { return &Node{Name: "w1", Address: "10.77.0.21", t: c.t} }

// Endpoint is the host and port by which the cluster's own kubeconfigs reach the API.
func (c *Cluster) Endpoint() string {
	c.t.Helper()
	return c.Nodes[0].MustSh("sed -n 's|^ *server: https://||p' /etc/kubernetes/admin.conf")
}

// ServiceAddress is the host and port of the kubernetes Service.
const ServiceAddress = "10.96.0.1:443"

// Share is the host's directory that every node sees as /share, first on its PATH. Each cluster starts with it empty.
func Share() string { return filepath.Join(labtest.Home(), "share") }

// SSHConfig is a file for `ssh -F` under which each node's name reaches its SSH server as root.
func SSHConfig() string { return filepath.Join(labtest.Home(), "ssh", "config") }

// KubeProgram is the path on every node of a program such as "kubeadm", of any of the lab's releases.
func KubeProgram(t T, version, program string) string {
	t.Helper()
	return "/opt/kube/" + labtest.KubeVersion(t, version) + "/bin/" + program
}
