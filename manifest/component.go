// Package manifest reads a static pod file as the kubelet does, and edits it
// without disturbing any other byte.
package manifest

// Component names a static pod's job: one of the constants below, or the pod's
// own name for any other static pod.
type Component string

// The components of a kubeadm control plane.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
)

// Components lists the control plane in the order it is upgraded.
func Components() []Component { return []Component{Etcd, APIServer, ControllerManager, Scheduler} }

// IsKubernetes reports whether the component carries a Kubernetes version.
func (c Component) IsKubernetes() bool {
	return c == APIServer || c == ControllerManager || c == Scheduler
}

// IsControlPlane reports whether the component is one of Components.
func (c Component) IsControlPlane() bool { return c == Etcd || c.IsKubernetes() }
