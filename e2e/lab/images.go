package lab

import "strings"

// The lab's registries speak plain HTTP, which the nodes' runtime is set to accept from them.
const (
	OpenRegistry    = "registry.lab:5000"
	PrivateRegistry = "registry.lab:5001"
	// RegistryUser and RegistryPassword open PrivateRegistry.
	RegistryUser     = "lab"
	RegistryPassword = "lab-password"
)

// Source is an image of the lab: Crash, Hang, or a name under registry.k8s.io such as
// "kube-apiserver:v1.34.3" or "etcd:3.6.5-0". Every node starts with all of them.
type Source string

// These stand in for etcd, the API server, the controller manager or the scheduler.
const (
	// Crash prints CrashMessage and exits 1.
	Crash Source = "crash"
	// Hang runs and never serves.
	Hang Source = "hang"
)

// CrashMessage is part of what a Crash image logs.
const CrashMessage = "image crashes at start"

// Image makes ref name the source. A ref in one of the lab's registries is pushed there and left for
// nodes to pull. Any other is tagged on every running node, in place of whatever had that name.
func (c *Cluster) Image(ref string, source Source) {
	c.t.Helper()
	mustLab(c.t, "image", ref, string(source))
}

// StartRegistries starts both registries. Image does so too when it pushes.
func (c *Cluster) StartRegistries() {
	c.t.Helper()
	mustLab(c.t, "registry")
}

// RestoreImage imports one of the lab's images again, on a node that has lost the image or its name.
func (n *Node) RestoreImage(source Source) {
	n.t.Helper()
	n.Must("ctr", "-n", "k8s.io", "images", "import", "/opt/images/"+strings.Replace(string(source), ":", "_", 1)+".tar")
}
