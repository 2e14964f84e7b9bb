// Package skew is Kubernetes' version skew policy. It reads no clock and does no I/O.
//
// Every rule of the policy relates one member to one API server, and only
// minor releases count.
package skew

import (
	"kubestep/manifest"
)

// The members that the policy covers besides the control plane's static pods.
const (
	CloudControllerManager manifest.Component = "cloud-controller-manager"
	Kubelet                manifest.Component = "kubelet"
	KubeProxy              manifest.Component = "kube-proxy"
	Kubectl                manifest.Component = "kubectl"
)

// Member is one running copy of a component.
type Member struct {
	Component manifest.Component `json:"component"`
	Node      string             `json:"node,omitempty"`
	// Version is zero when it could not be learned.
	Version manifest.Version `json:"version"`
	// Emulated is the release named by --emulated-version, if any.
	Emulated manifest.Version `json:"emulated,omitzero"`
	// LocalOnly says that a controller manager or scheduler talks to its own
	// node's API server alone, and not to a load balancer in front of them all.
	LocalOnly bool `json:"localOnly,omitempty"`
}

// Cluster is everything the policy is asked about: a whole cluster, or only
// the manifests of one node. Members that it does not cover, such as etcd, are ignored.
type Cluster struct {
	Members []Member
	// MaxKubeletLag, if set, is how many minors a kubelet or kube-proxy may be
	// behind. It can tighten the upstream limit but not loosen it.
	MaxKubeletLag *int
}

// acting returns the version that the policy counts.
func (m Member) acting() manifest.Version { return m.Version.ActingAs(m.Emulated) }

// Emulates reports whether the member behaves as an older minor than that of its binary.
func (m Member) Emulates() bool { return m.acting() != m.Version }

func (m Member) known() bool { return !m.Version.IsZero() }

func (c Cluster) apiServers() []Member {
	var servers []Member
	for _, m := range c.Members {
		if m.Component == manifest.APIServer {
			servers = append(servers, m)
		}
	}
	return servers
}
