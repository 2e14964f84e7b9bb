// Package doctor says, for each static pod, whether what runs is what is on
// disk and, if not, why. Gather reads the node, and Diagnose works from those facts.
package doctor

import (
	"io/fs"
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/node/facts"
	"kubestep/upgrade/model"
)

// Facts is the input of Diagnose.
type Facts struct {
	// In Node, Observed has the kubelet's recent events too. Etcd is nil on a node without a control plane.
	facts.Node
	Now time.Time
	// Dir is the manifests directory, as an absolute path. Modified has the times of its files, by Path.
	Dir      string
	Modified map[string]time.Time
	Lint     []lint.Finding
	// KnownGood is the last state in which each pod worked, by the name of its manifest.
	KnownGood map[string]model.KnownGood
	// Host is the node's root file system.
	Host fs.FS

	// Description is nil if the kubelet's configuration cannot be read.
	Description *node.Description
	// Misdetected says that the node's name or runtime is wrong. Nothing is then known of what runs.
	Misdetected []lint.Finding

	Kubelet         Kubelet
	RuntimeEndpoint string
	// Logs has the last lines of each container, by ID.
	Logs map[string][]string
	// Listeners has the processes on each address that a log says is in use.
	Listeners map[string][]string

	// APIErr says why no API server could be asked.
	APIErr error
	// Leaderless has the lease of each component whose leader is absent or has stopped renewing.
	Leaderless map[manifest.Component]cluster.Leader
}

// Kubelet is the state of the node's kubelet.
type Kubelet struct {
	// Misconfigured says why it does not take its pods from Dir. Nothing else is then known of what runs.
	Misconfigured string
	// Down says why it is not running, and Log is then the end of its journal.
	Down         string
	Log          []string
	AwaitingSync bool
}
