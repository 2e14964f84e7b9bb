package status

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

const ruleEtcdDowngrading lint.Rule = "etcd-downgrade-enabled"

// Uncommitted describes a reversible upgrade.
type Uncommitted struct {
	// Nodes are those on which a component behaves as an older minor.
	Nodes []string `json:"nodes"`
	// Version is that of the binaries, and Emulated the release that they behave as.
	Version  manifest.Version `json:"version"`
	Emulated manifest.Version `json:"emulated"`
	// Since is when this node was upgraded. It is absent off the node.
	Since time.Time `json:"since,omitzero"`
}

func (b *builder) uncommitted() {
	nodes, example := b.inv.Uncommitted()
	if len(nodes) == 0 {
		return
	}
	b.report.Uncommitted = &Uncommitted{Nodes: nodes, Version: example.Version, Emulated: example.Emulated}
	age, wayBack := "", "kubestep rollback"
	if b.Node != nil && len(b.Node.Reversible) > 0 {
		runs := b.Node.Reversible
		b.report.Uncommitted.Since = runs[0].Started
		age, wayBack = ", made "+humanize.RelTime(runs[0].Started, b.Now, "ago", "from now")+",", wayBack+" "+runs[len(runs)-1].ID
	}
	b.add(lint.Finding{
		Rule: model.RuleUncommitted, Severity: lint.Warning, Component: "control plane",
		Message: fmt.Sprintf(`the upgrade to %s%s has not been committed, so %s still behaves as %s; `+
			`a plain "kubeadm upgrade" would drop --emulated-version, and commit it without saying so`,
			example.Version, age, cluster.NodeList(nodes), example.Emulated.Series()),
		Hint: fmt.Sprintf(`run "kubestep commit" on each control-plane node, or go back with %q`, wayBack),
	})
}

func (b *builder) etcdDowngrade() {
	if b.Node == nil || b.Node.Etcd == nil || b.Node.Etcd.Downgrade.IsZero() {
		return
	}
	members := *b.Node.Etcd
	b.report.EtcdDowngrade = members.Downgrade
	var newer []string
	for _, m := range members.NotOn(members.Downgrade) {
		newer = append(newer, m.String())
	}
	goBack := fmt.Sprintf("kubestep upgrade --etcd %s", etcd.Preferred(members.Downgrade))
	f := lint.Finding{
		Rule: ruleEtcdDowngrading, Severity: lint.Warning, Component: manifest.Etcd,
		Message: fmt.Sprintf("a downgrade of etcd to %s is under way, and has yet to reach %s", members.Downgrade.Series(), cluster.NodeList(newer)),
		Hint: fmt.Sprintf(`to finish it, run "kubestep rollback" or %q there; `+
			`to cancel it, upgrade the other members again and run "kubestep commit"`, goBack),
	}
	if len(newer) == len(members.Members) {
		f.Severity = lint.Info
		f.Message = fmt.Sprintf("a downgrade of etcd to %s is enabled, so its members keep the data readable by that minor", members.Downgrade.Series())
		f.Hint = fmt.Sprintf(`"kubestep commit" cancels it; to go back, run "kubestep rollback" or %q on each node`, goBack)
	}
	b.add(f)
}
