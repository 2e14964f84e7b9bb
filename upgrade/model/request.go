package model

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"kubestep/cluster"
	"kubestep/manifest"
)

// Kind is the job that a Request asks for.
type Kind string

// The kinds, named after their commands.
const (
	KindUpgrade    Kind = "upgrade"
	KindRollback   Kind = "rollback"
	KindApply      Kind = "apply"
	KindEdit       Kind = "edit"
	KindRestart    Kind = "restart"
	KindRestore    Kind = "restore"
	KindCommit     Kind = "commit"
	KindFinish     Kind = "finish"
	KindRenewCerts Kind = "renew-certs"
	KindKubelet    Kind = "kubelet"
	// KindPatches only gathers facts. It has no plan and no run.
	KindPatches Kind = "patches"
)

// Request says what should become of the node. Each kind reads the fields that name it.
type Request struct {
	Kind Kind `json:"kind"`

	// To is the Kubernetes version of an upgrade, and Via are the versions on the way.
	To  manifest.Version   `json:"to,omitzero"`
	Via []manifest.Version `json:"via,omitempty"`
	// Components limits an upgrade. For edit and restart it holds the one pod's name.
	Components []manifest.Component `json:"components,omitempty"`
	// Images are exact images for an upgrade, and Repository is a new repository for the others.
	Images     map[manifest.Component]manifest.Image `json:"images,omitempty"`
	Repository string                                `json:"repository,omitempty"`
	// Etcd is etcd's version after an upgrade or a restore. With EtcdAuto an upgrade picks it.
	Etcd     manifest.Version `json:"etcd,omitzero"`
	EtcdAuto bool             `json:"etcdAuto,omitempty"`
	// Fix adds lint's mechanical repairs to an upgrade.
	Fix        bool `json:"fix,omitempty"`
	RenewCerts bool `json:"renewCerts,omitempty"`
	// KubeadmDefaults adds what the target's kubeadm writes differently from an earlier one.
	KubeadmDefaults bool `json:"kubeadmDefaults,omitempty"`
	// NoDrain and Drain are for a restart of the kubelet.
	NoDrain bool          `json:"noDrain,omitempty"`
	Drain   cluster.Drain `json:"drain,omitzero"`
	// Reversible has an upgrade leave the way back open until a commit.
	Reversible bool `json:"reversible,omitempty"`
	// Restore is for a restore in stages.
	Restore RestoreRequest `json:"restore,omitzero"`

	// Run is the ID of the run to roll back, or "" for the last.
	Run string `json:"run,omitempty"`

	// Path is the file that apply read Content from, the snapshot to restore, or the new kubelet.
	Path string `json:"path,omitempty"`
	// Content is the new manifest for apply and edit. Base is what edit began with.
	Content []byte `json:"content,omitempty"`
	Base    []byte `json:"-"`

	// Files are new contents, by path on the node, for apply and edit. For an edit, Base is what its one file began as.
	Files map[string][]byte `json:"files,omitempty"`

	// Kubeadm lists the kubeadm programs to choose from; the default is the one on PATH.
	Kubeadm []string `json:"-"`
	// Patches is the directory for kubeadm's flag of that name. Nil stands for the one that the node last used.
	Patches *string `json:"-"`
	// ResetKubeletConfig has a finish give up the values that were set by hand in the kubelet's configuration.
	ResetKubeletConfig bool `json:"resetKubeletConfig,omitempty"`
	// RenewByDefault renews the certificates where that is possible. RenewCerts insists on it.
	RenewByDefault bool `json:"-"`
	// StandInByDefault keeps a second API server serving while the real one is down, where that is possible.
	// StandIn insists on it.
	StandInByDefault bool `json:"-"`
	StandIn          bool `json:"-"`
}

// SuitsWorker reports whether the request also makes sense on a node without a control plane.
func (r Request) SuitsWorker() bool {
	return r.Kind == KindFinish || r.Kind == KindKubelet || r.Kind == KindPatches
}

// Identity is equal for two requests that are "the same command". It is stored,
// so the JSON names above are part of the history's format.
func (r Request) Identity() string {
	r.Components = slices.Compact(slices.Sorted(slices.Values(r.Components)))
	switch r.Kind {
	case KindEdit: // a resumed edit opens no editor
		r.Content, r.Files = nil, maps.Clone(r.Files)
		for path := range r.Files {
			r.Files[path] = nil
		}
	case KindRestore: // every stage continues one run
		if r.Restore.Stage != "" {
			r.Etcd, r.Restore = manifest.Version{}, RestoreRequest{Stage: StagePrepare}
		}
	case KindApply: // Ansible uploads the file under a new name each time
		r.Path = ""
	}
	encoded, _ := json.Marshal(r) // it holds nothing that can fail
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}
