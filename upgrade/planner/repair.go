package planner

import (
	"bytes"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// markRepairs marks the steps that may mend a cluster whose pods are up, and which still cannot be asked or locked.
// Such a step goes ahead without the cluster, as the repair of a pod that is down does.
func (p *planner) markRepairs() {
	if p.opts.Offline {
		return
	}
	expired := slices.ContainsFunc(p.facts.Certificates, func(c cluster.Certificate) bool { return c.Expired(p.facts.Now) })
	for _, step := range p.unstarted() {
		switch {
		case !step.StartsPod() || step.Stage != "":
		case step.Component == manifest.Etcd && etcd.CuresNoSpace(p.facts.Etcd, step.After):
			step.Repairs, step.DisarmsAlarm = true, true
		case step.Component != manifest.APIServer && step.Component != manifest.Etcd:
		case p.req.Kind == model.KindUpgrade || expired || !p.changesSomething(step):
		case p.facts.Rejected:
			step.Repairs = true
		}
	}
}

// changesSomething reports whether a step gives its pod another manifest or other files.
func (p *planner) changesSomething(step *model.StepState) bool {
	return step.Action == model.ActionSwap ||
		slices.ContainsFunc(lint.Inputs(step.After, p.host()), func(in lint.Input) bool {
			_, given := p.newFiles[in.OnNode]
			return given || !bytes.Equal(p.loaded(step.File, in.OnNode), p.facts.ReadFile(in.OnNode).Data)
		})
}

// explainUnreachable refuses a plan for which the cluster cannot be asked, and names the cause if it is known.
func (p *planner) explainUnreachable() {
	finding := cluster.Unreachable(p.facts.Unreachable)
	alarms := etcd.CheckAlarms(p.facts.Etcd)
	expired := slices.ContainsFunc(p.facts.Certificates, func(c cluster.Certificate) bool {
		return c.Expired(p.facts.Now) && c.Renewable()
	})
	switch {
	case len(alarms) > 0:
		finding.Hint = alarms[0].Message + "; " + alarms[0].Hint
	case expired:
		finding.Hint = "a certificate has expired; run `kubestep certs renew`"
	}
	p.findings = append(p.findings, finding)
}
