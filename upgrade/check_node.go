package upgrade

import (
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// checkNode judges the plan against the state that the node and the cluster are in.
func (p *planner) checkNode() {
	if p.opts.Offline || len(p.tasks) == 0 {
		return
	}
	switch {
	case p.inventory != nil:
		p.checkDrift()
	case p.repairs():
		p.findings.add(lint.Warning, ruleChecksNotMade, manifest.APIServer,
			"this repair goes ahead without the cluster's lock, and without checking skew and health on other nodes: %v", p.unreachable).
			hint("make sure that no other node is being changed; steps that are no repair wait until the cluster answers")
	default:
		p.findings = append(p.findings, cluster.Unreachable(p.unreachable))
	}
	p.checkDown()
	if p.req.Kind == KindUpgrade {
		for _, f := range cluster.CertificateFindings(p.certificates, p.now, p.renews()) {
			if f.Severity == lint.Error {
				f.Severity = lint.Warning // lint has refused those that a restarted component needs
			}
			p.findings = append(p.findings, f)
		}
	}
}

// clusterWorks reports whether the API answers, and every leader is seen to renew.
func (p *planner) clusterWorks() bool {
	return p.inventory != nil && !slices.ContainsFunc(p.inventory.Leaders, func(l cluster.Leader) bool {
		return l.Identity == "" || p.now.Sub(l.Renewed) > time.Minute
	})
}

// repairs reports whether the plan begins by bringing back something that is down, or may be.
func (p *planner) repairs() bool {
	first := slices.IndexFunc(p.tasks, func(t *task) bool { return t.pending() && t.File != "" })
	return first >= 0 && p.tasks[first].repairs() || p.resumed != nil && first < 0
}

func (t *task) repairs() bool {
	return t.inFlight() || t.Action == ActionRestore || t.File != "" && !t.WasUp && (t.Before != nil || t.Component.IsControlPlane())
}

func (p *planner) checkDown() {
	for _, component := range manifest.Components() {
		file, ok := p.files.component(component)
		if !ok || p.health[file.Name()].up || p.resumed != nil {
			continue
		}
		why := p.health[file.Name()].why
		victim := slices.IndexFunc(p.ahead(), func(t *task) bool { return t.Component == manifest.APIServer && t.restartsPod() })
		switch {
		case p.restarts(file.Name()):
			p.findings.add(lint.Info, ruleComponentDown, component, "%s is down (%s), so its step is a repair, and an undo may not bring it back", component, why)
		case component == manifest.Etcd && victim >= 0 && p.req.Kind == KindUpgrade:
			p.findings.add(lint.Error, ruleDependencyDown, component, "etcd is down (%s), and no API server can start without it", why).hint("see `kubestep doctor`")
		default:
			p.findings.add(lint.Warning, ruleComponentDown, component, "%s is down (%s), and this plan does not touch it", component, why).hint("see `kubestep doctor`")
		}
	}
}

// checkDrift warns when a hand edit is one that kubeadm would lose.
func (p *planner) checkDrift() {
	config := p.inventory.Config
	for _, t := range p.ahead() {
		if config == nil || !t.Component.IsControlPlane() || p.req.Kind != KindApply && p.req.Kind != KindEdit {
			continue
		}
		known := config.Drift(t.before(p.opts.ManifestsDir))
		for _, f := range config.Drift(t.after(p.opts.ManifestsDir)) {
			if !slices.ContainsFunc(known, func(k lint.Finding) bool { return k.Message == f.Message }) {
				p.findings = append(p.findings, f)
			}
		}
	}
}
