package planner

import (
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// checkNode judges the plan against the state that the node and the cluster are in.
func (p *planner) checkNode() {
	if p.opts.Offline || len(p.steps) == 0 {
		return
	}
	switch {
	case p.steps[0].Stage != "": // it needs no cluster, and takes no lock
		return
	case p.inventory != nil:
		p.checkDrift()
	case p.beginsWithRepair():
		p.findings.Add(lint.Warning, model.RuleChecksNotMade, manifest.APIServer,
			"this repair goes ahead without the cluster's lock, and without checking skew and health on other nodes: %v",
			p.facts.Unreachable).
			Hint("make sure that no other node is being changed; the steps after the repair wait until the cluster answers")
	default:
		p.explainUnreachable()
	}
	p.checkDown()
	if p.req.Kind == model.KindUpgrade || p.req.Kind == model.KindRenewCerts {
		p.checkCertificates()
	}
}

// working lists the API server if it answers, and each other component whose leader renews its lease.
func (p *planner) working() []manifest.Component {
	if p.inventory == nil || p.req.SuitsWorker() && !p.facts.Manifests.HasControlPlane() {
		return nil
	}
	all := []manifest.Component{manifest.APIServer, manifest.ControllerManager, manifest.Scheduler}
	return slices.DeleteFunc(all, func(component manifest.Component) bool {
		return slices.ContainsFunc(p.inventory.Leaders, func(l cluster.Leader) bool {
			return l.Component == component && (l.Identity == "" || p.facts.Now.Sub(l.Renewed) > time.Minute)
		})
	})
}

// beginsWithRepair reports whether the plan begins by bringing back something that is down, or may be.
func (p *planner) beginsWithRepair() bool {
	first := slices.IndexFunc(p.steps, func(s *model.StepState) bool { return s.Pending() && (s.File != "" || s.Repairs || s.Restores()) })
	if p.resumed != nil {
		last := p.resumed.LastBegun()
		apiServerMayBePaused := last != nil && last.Component == manifest.Etcd
		renewedExpired := last != nil && last.Action == model.ActionRenewCerts && last.Repairs
		// The run finds that out before its next step, and then ends as any run whose pod has failed.
		brokeTheAPI := p.resumed.HasStep(func(s *model.StepState) bool {
			return s.Result == model.Done && s.InterruptsAPI() && !p.facts.Health[s.File].Up
		})
		if first < 0 || p.undoing() || apiServerMayBePaused || renewedExpired || brokeTheAPI {
			return true
		}
	}
	return first >= 0 && p.steps[first].IsRepair()
}

func (p *planner) checkDown() {
	for _, component := range manifest.Components() {
		file, ok := p.facts.Manifests.Component(component)
		if !ok || p.facts.Health[file.Name()].Up || p.resumed != nil {
			continue
		}
		why := p.facts.Health[file.Name()].Why
		needsEtcd := slices.ContainsFunc(p.unstarted(), func(step *model.StepState) bool {
			return step.Component == manifest.APIServer && step.StartsPod()
		})
		switch {
		case p.restarts(file.Name()):
			p.findings.Add(lint.Info, model.RuleComponentDown, component,
				"%s is down (%s), so its step is a repair, and an undo may not bring it back", component, why)
		case component == manifest.Etcd && needsEtcd && p.req.Kind == model.KindUpgrade:
			p.findings.Add(lint.Error, model.RuleDependencyDown, component,
				"etcd is down (%s), and no API server can start without it", why).
				Hint("see `kubestep doctor`")
		default:
			p.findings.Add(lint.Warning, model.RuleComponentDown, component,
				"%s is down (%s), and this plan does not touch it", component, why).
				Hint("see `kubestep doctor`")
		}
	}
}

// checkDrift warns when a hand edit is one that kubeadm would lose.
func (p *planner) checkDrift() {
	config := p.inventory.Config
	byHand := p.req.Kind == model.KindApply || p.req.Kind == model.KindEdit
	for _, step := range p.unstarted() {
		if config == nil || !step.Component.IsControlPlane() || !byHand {
			continue
		}
		known := slices.Concat(config.Drift(step.Before))
		for _, f := range slices.Concat(config.Drift(step.After)) {
			if !slices.ContainsFunc(known, func(k lint.Finding) bool { return k.Message == f.Message }) {
				p.findings = append(p.findings, f)
			}
		}
	}
}
