package model

import "kubestep/node/kubelet"

// KubeletStep is the part of a StepState that only the restart of the kubelet uses.
type KubeletStep struct {
	// Path is what kubelet.service starts.
	Path string `json:"path"`
	// Old has no Path if no kubelet ran when the plan was made.
	Old kubelet.Program `json:"old,omitzero"`
	New kubelet.Program `json:"new"`
	// RestartsControlPlane says that the two are of different minors, and that the node has control-plane pods.
	RestartsControlPlane bool `json:"restartsControlPlane,omitempty"`
}

// The names under which a run keeps the kubelet that ran before it, and a new one that has failed.
const (
	KeptKubelet   = "kubelet"
	FailedKubelet = "failed-kubelet"
)

// ChangesMinor reports whether the new kubelet gives every static pod another UID, and so restarts it.
func (k KubeletStep) ChangesMinor() bool { return k.New.Version.MinorsAfter(k.Old.Version) != 0 }
