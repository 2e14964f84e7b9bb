package planner

import (
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// commit has this node's components behave as their own minor. The last node also commits etcd and kubeadm-config.
func (p *planner) commit() {
	apiServer, ok := p.find(manifest.APIServer, lint.Error)
	if !ok {
		return
	}
	if p.inventory == nil && !p.opts.Offline {
		p.findings.Add(lint.Error, model.RuleCommitEarly, model.AboutKubestep,
			"the other nodes cannot be checked: %v", p.facts.Unreachable).
			Hint("repair the cluster first; `kubestep doctor` says how")
	}
	members := p.skewCluster()
	p.checkAllUpgraded(members, apiServer.Version())
	for _, component := range manifest.Components() {
		file, ok := p.manifests.Component(component)
		if !ok || !component.IsKubernetes() {
			continue
		}
		after, err := file.WithoutEmulation()
		if err != nil {
			p.findings.Add(lint.Error, model.RuleNotEditable, component, "--emulated-version cannot be removed safely: %v", err).
				AtImage(file).Hint("remove it with `kubestep edit %s`, and run the same command again", component)
			return
		}
		move := skew.Move{Node: p.facts.NodeName, Component: component, To: file.Version(), Emulated: new(manifest.Version)}
		if component != manifest.APIServer && len(members.Walk(move)) > 0 {
			p.findings.Add(lint.Warning, model.RuleUncommitted, component,
				"%s keeps --emulated-version for now, since it can reach an API server that still has it", component).
				Hint("run `kubestep commit` on the other control-plane nodes, and then here again")
			continue
		}
		p.change(after)
		members = members.After(move)
	}
	if !slices.ContainsFunc(members.Members, func(m skew.Member) bool { return m.Component == manifest.APIServer && m.Emulates() }) {
		p.commitEtcd()
		p.recordVersions()
	}
}

// checkAllUpgraded leaves out the controller managers and schedulers of other nodes. Their versions come from mirror pods,
// which are behind just after an upgrade, and the skew policy lets them be a minor older.
func (p *planner) checkAllUpgraded(members skew.Cluster, version manifest.Version) {
	var behind []string
	for _, m := range members.Members {
		isCurrent := m.Component == manifest.APIServer || m.Component.IsKubernetes() && m.Node == p.facts.NodeName
		if isCurrent && !m.Version.IsZero() && m.Version.MinorsAfter(version) != 0 && !slices.Contains(behind, m.Node) {
			behind = append(behind, m.Node)
		}
	}
	if len(behind) > 0 {
		p.findings.Add(lint.Error, model.RuleCommitEarly, model.AboutKubestep,
			"the control plane on %s has not been upgraded to %s", cluster.NodeList(behind), version.Series()).
			Hint("first upgrade every control-plane node with --reversible; `kubestep status` shows the commands")
	}
}

func (p *planner) commitEtcd() {
	members := p.facts.Etcd
	if members.Downgrade.IsZero() || p.facts.ExternalEtcd {
		return
	}
	if len(members.NotOn(members.Downgrade)) < len(members.Members) {
		p.findings.Add(lint.Error, model.RuleCommitEarly, manifest.Etcd,
			"a downgrade of etcd to %s is under way, and some members already run that", members.Downgrade.Series()).
			Hint("finish it, or upgrade those members again with `kubestep upgrade --etcd VERSION`; `kubestep status` names them")
		return
	}
	step := p.cancelEtcdDowngrade()
	step.TakeSnapshot = !slices.ContainsFunc(p.steps, func(s *model.StepState) bool { return s.Minors() > 0 })
}
