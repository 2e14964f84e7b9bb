package planner

import (
	"io/fs"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/node/facts"
	"kubestep/node/standin"
	"kubestep/upgrade/model"
)

// Facts are all that planning knows. Offline, only the first group is set.
type Facts struct {
	Now       time.Time
	Manifests model.Manifests
	// Interim names the manifests that carry an interim label.
	Interim []string
	Members []skew.Member
	Etcd    etcd.Cluster

	NodeName string
	// Host is the node's root directory, for lint.
	Host fs.FS
	// Health is by the manifest's name.
	Health  map[string]facts.Health
	Records []*model.Record
	// KnownGood is by the manifest's name too.
	KnownGood map[string]model.KnownGood
	// ReadFile reads a file that a pod names. Each path gives the same answer every time.
	ReadFile func(path string) model.NodeFile
	// HasImage says whether this node has an image. UnavailableEtcd are the releases that it has failed to pull.
	HasImage        func(manifest.Image) bool
	UnavailableEtcd etcd.Releases
	// StandIn is read only for a request that may have one.
	StandIn standin.Facts
	// Inventory is nil when the cluster cannot be asked, and Unreachable says why.
	Inventory   *cluster.Inventory
	Unreachable error
	// Rejected says that the API server refuses kubeadm's admin.conf, or that its certificate is refused.
	Rejected     bool
	ExternalEtcd bool
	KubeadmFacts
	KubeletFacts

	// These are for a restore.
	Snapshot    etcd.Info
	SnapshotErr error
	Authorities []etcd.Authority
	// ChangedSinceSnapshot is nil if etcd does not answer.
	ChangedSinceSnapshot []etcd.Stored
	// Random is text that no other plan has.
	Random string
}
