package planner

import (
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// chooseStandIn marks the API server's steps, where a stand-in is asked for and can help.
func (p *planner) chooseStandIn() {
	for _, step := range p.steps {
		switch {
		case !p.req.StandIn || !step.StartsPod():
		case step.Component == manifest.Etcd:
			p.findings.Add(lint.Error, model.RuleStandInUnfit, step.Component,
				"no API server on this node can serve while its etcd restarts, "+
					"so a stand-in cannot prevent that outage").
				Hint("change etcd in a run of its own, without --stand-in")
		case step.Component != manifest.APIServer || step.Before.Data == nil:
		case !step.WasUp && !p.opts.Offline:
			p.findings.Add(lint.Info, model.RuleStandInUnfit, step.Component,
				"the API server is already down, so it is replaced without a stand-in")
		default:
			step.StandIn = true
		}
	}
}
