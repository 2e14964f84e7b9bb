package model

import (
	"time"

	"kubestep/cluster/kubeadm"
)

// KubeadmStep is the part of a StepState that only the steps of kubeadm use.
type KubeadmStep struct {
	Changes []kubeadm.Change `json:"changes,omitempty"`
	Kubeadm kubeadm.Binary   `json:"kubeadm,omitzero"`
	Patches string           `json:"patches,omitempty"`
	// ResetKubeletConfig gives up the values that were set by hand in the kubelet's configuration.
	ResetKubeletConfig bool `json:"resetKubeletConfig,omitempty"`
	// Certificates are those to renew, relative to the parent of the manifests directory, and Validity is for how
	// long. A run of format 1 has neither, and renews them all for kubeadm's default time.
	Certificates []string      `json:"certificates,omitempty"`
	Validity     time.Duration `json:"validity,omitempty"`
}

// ObjectChanges returns the Files of an add-on's step as what they stand for.
func ObjectChanges(files []FileChange) (changes []kubeadm.ObjectChange) {
	for _, file := range files {
		changes = append(changes, kubeadm.ObjectChange{Path: file.Path, Before: file.Before, After: file.After})
	}
	return changes
}

// Reversed returns the changes that take an add-on's objects back, in the same order. An object that was new stays.
func Reversed(files []FileChange) (reversed []FileChange) {
	for _, file := range files {
		if file.Before != nil {
			reversed = append(reversed, FileChange{Path: file.Path, Before: file.After, After: file.Before})
		}
	}
	return reversed
}
