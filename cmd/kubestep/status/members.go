package status

import (
	"cmp"
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const ruleKubeadmSkew lint.Rule = "skew-kubeadm"

// Row is one member or, for kubelets and kube-proxies, all of one version.
type Row struct {
	Component manifest.Component `json:"component"`
	// Nodes is empty for a tool on this machine, a hosted API server and external etcd.
	Nodes    []string         `json:"nodes"`
	Version  manifest.Version `json:"version"`
	Emulated manifest.Version `json:"emulated,omitzero"`
	// Allowed is a range of minors such as "1.31-1.34", or "any" or "none".
	Allowed string       `json:"allowed"`
	Verdict skew.Verdict `json:"verdict"`

	rule lint.Rule
}

var rowOrder = []manifest.Component{
	manifest.APIServer, manifest.ControllerManager, manifest.Scheduler, skew.CloudControllerManager,
	manifest.Etcd, skew.Kubelet, skew.KubeProxy, skew.Kubectl, kubeadmTool,
}

func (b *builder) members() {
	policy := b.inv.Skew()
	policy.MaxKubeletLag = b.MaxKubeletLag
	for _, tool := range b.Tools {
		policy.Members = append(policy.Members, skew.Member{Component: tool.Name, Version: tool.Version})
	}
	rows := []Row{}
	for _, s := range slices.Concat(policy.Judge(), b.judgeEtcd(), b.judgeKubeadm()) {
		rows = addRow(rows, s)
	}
	slices.SortStableFunc(rows, func(x, y Row) int {
		order := slices.Index(rowOrder, x.Component) - slices.Index(rowOrder, y.Component)
		if isGrouped(x.Component) {
			return cmp.Or(order, y.Version.Compare(x.Version))
		}
		return order
	})
	b.report.Members = rows

	for _, row := range rows {
		if row.Verdict == skew.TooOld || row.Verdict == skew.TooNew {
			b.add(row.violation())
		}
	}
	b.add(b.inv.UnknownVersions()...)
	if b.Inventory != nil {
		b.add(policy.Unchecked()...)
	}
}

func isGrouped(component manifest.Component) bool {
	return component == skew.Kubelet || component == skew.KubeProxy
}

func addRow(rows []Row, s skew.Standing) []Row {
	m := s.Member
	i := slices.IndexFunc(rows, func(r Row) bool {
		return isGrouped(m.Component) && r.Component == m.Component && r.Version == m.Version
	})
	if i < 0 {
		i, rows = len(rows), append(rows, Row{
			Component: m.Component, Nodes: []string{}, Version: m.Version, Emulated: m.Emulated,
			Allowed: s.Allowed.String(), Verdict: s.Verdict, rule: s.Rule,
		})
	}
	if m.Node != "" {
		rows[i].Nodes = append(rows[i].Nodes, m.Node)
	}
	return rows
}

// judgeKubeadm checks that kubeadm supports the cluster. It supports its own minor and the one before.
func (b *builder) judgeKubeadm() []skew.Standing {
	i := slices.IndexFunc(b.Tools, func(t Tool) bool { return t.Name == kubeadmTool })
	if i < 0 {
		return nil
	}
	version := b.Tools[i].Version
	member := skew.Member{Component: kubeadmTool, Version: version}
	s := skew.Standing{Member: member, Verdict: skew.Unknown, Rule: ruleKubeadmSkew}
	if oldest, newest := b.apiServerVersions(); !oldest.IsZero() {
		s.Allowed = skew.Range{Oldest: newest, Newest: manifest.Version{Major: oldest.Major, Minor: oldest.Minor + 1}}
		switch {
		case version.IsZero():
		case version.MinorsAfter(s.Allowed.Oldest) < 0:
			s.Verdict = skew.TooOld
		case version.MinorsAfter(s.Allowed.Newest) > 0:
			s.Verdict = skew.TooNew
		default:
			s.Verdict = skew.OK
		}
	}
	return []skew.Standing{s}
}

func (r Row) violation() lint.Finding {
	who := string(r.Component)
	if len(r.Nodes) > 0 {
		who += " on " + cluster.NodeList(r.Nodes)
	}
	f := lint.Finding{
		Rule: r.rule, Severity: lint.Error, Component: r.Component,
		Message: fmt.Sprintf("%s is %s at %s: the range allowed is %s",
			who, verdictText(r.Verdict), r.versionText(), r.Allowed),
		Hint: "upgrade it to a release in that range",
	}
	switch {
	case r.Allowed == "none":
		f.Hint = "first upgrade the oldest components, one minor version at a time"
	case r.Component == skew.Kubectl || r.Component == kubeadmTool:
		f.Hint = "install a release in that range"
	case r.Verdict == skew.TooNew && r.Component == manifest.Etcd:
		f.Hint = "upgrade the older members, one minor at a time"
	case r.Verdict == skew.TooNew:
		f.Hint = "upgrade the older API servers, or take it back to a release in that range"
	}
	if r.Component == kubeadmTool { // it is normally out of date until "kubestep finish" needs it
		f.Severity = lint.Warning
	}
	return f
}
