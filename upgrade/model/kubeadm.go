package model

import "kubestep/cluster/kubeadm"

// KubeadmStep is the part of a StepState that only the steps of kubeadm use.
type KubeadmStep struct {
	Changes []kubeadm.Change `json:"changes,omitempty"`
	Kubeadm kubeadm.Binary   `json:"kubeadm,omitzero"`
	Patches string           `json:"patches,omitempty"`
}
