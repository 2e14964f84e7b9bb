// Package status turns what is known of a cluster and of this node into one report.
package status

import (
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/facts"
	"kubestep/upgrade/model"
)

// Input is the input of Build.
type Input struct {
	// Inventory is nil when the cluster could not be asked, and Unreachable then says why.
	Inventory   *cluster.Inventory
	Unreachable error
	// Node is nil off the node, and when NodeErr says why the node could not be read.
	Node    *NodeFacts
	NodeErr error
	Tools   []Tool
	// MaxKubeletLag is as in skew.Cluster.
	MaxKubeletLag *int
	Now           time.Time
}

// NodeFacts is what can be read only on the node itself.
type NodeFacts struct {
	facts.Node
	// Unfinished is a run that has not ended and that no process is continuing.
	Unfinished *UnfinishedRun
	// Reversible are this node's runs that wait for a commit, oldest first.
	Reversible []*model.Record
	// Findings go into the report as they are.
	Findings []lint.Finding
}

// runtimeAnswered reports whether Observed shows what runs. If not, the cluster's view is used.
func (n *NodeFacts) runtimeAnswered() bool { return n.KubeletReadsFiles && n.Observed.Err == "" }

// UnfinishedRun is a run that was interrupted.
type UnfinishedRun struct {
	ID string `json:"id"`
	// Command resumes it, and is quoted for a shell.
	Command string `json:"command"`
	// NextStage is set for a restore in stages.
	NextStage model.Stage `json:"nextStage,omitempty"`
}

// Report is the state of a cluster.
type Report struct {
	Members []Row `json:"members"`
	// Node is nil off the node.
	Node    *NodeReport      `json:"node,omitempty"`
	Leaders []cluster.Leader `json:"leaders,omitempty"`
	Lock    *cluster.Holder  `json:"lock,omitempty"`
	// KubeadmVersion is kubernetesVersion in kubeadm-config.
	KubeadmVersion manifest.Version `json:"kubeadmConfigVersion,omitzero"`
	// Uncommitted is set while a reversible upgrade waits for its commit.
	Uncommitted *Uncommitted `json:"uncommitted,omitempty"`
	// EtcdDowngrade is the minor to which a downgrade of etcd is enabled.
	EtcdDowngrade manifest.Version `json:"etcdDowngrade,omitzero"`
	// EndOfLife is the last day of support for the oldest API server, as 2006-01-02.
	EndOfLife string `json:"endOfLife,omitempty"`
	// FollowUps is what remains to bring the whole cluster to its newest control-plane version.
	FollowUps []cluster.FollowUp `json:"owed,omitempty"`
}

// Build makes the report and its findings, worst first. It reads no clock and does no I/O.
func Build(in Input) (Report, []lint.Finding) {
	b := builder{Input: in}
	if in.Inventory != nil {
		b.inv = *in.Inventory
		b.inv.Instances = slices.Clone(b.inv.Instances)
	} else {
		b.add(cluster.Unreachable(in.Unreachable))
	}
	b.thisNode()
	b.members()
	b.health()
	b.lock()
	b.progress()
	b.uncommitted()
	b.etcdDowngrade()
	b.kubeadmConfig()
	b.endOfLife()

	order := []lint.Severity{lint.Error, lint.Warning, lint.Info}
	slices.SortStableFunc(b.findings, func(x, y lint.Finding) int {
		return slices.Index(order, x.Severity) - slices.Index(order, y.Severity)
	})
	return b.report, b.findings
}

type builder struct {
	Input
	// inv is a copy of the inventory, corrected by what this node shows.
	inv      cluster.Inventory
	report   Report
	findings []lint.Finding
}

func (b *builder) add(findings ...lint.Finding) { b.findings = append(b.findings, findings...) }

func (b *builder) isThisNode(name string) bool { return b.Node != nil && b.Node.Name == name }

// apiServerVersions returns the oldest and the newest known version of an API server.
func (b *builder) apiServerVersions() (oldest, newest manifest.Version) {
	for _, server := range b.inv.Of(manifest.APIServer) {
		if server.Version.IsZero() {
			continue
		}
		if oldest.IsZero() || server.Version.Compare(oldest) < 0 {
			oldest = server.Version
		}
		if server.Version.Compare(newest) > 0 {
			newest = server.Version
		}
	}
	return oldest, newest
}

func (b *builder) endOfLife() {
	oldest, _ := b.apiServerVersions()
	if lastDay, _ := skew.EndOfLife(oldest, b.Now); !lastDay.IsZero() {
		b.report.EndOfLife = lastDay.Format(time.DateOnly)
	}
	b.add(cluster.EndOfLife(oldest, b.Now)...)
}
