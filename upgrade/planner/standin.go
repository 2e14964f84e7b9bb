package planner

import (
	"slices"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/standin"
	"kubestep/upgrade/model"
)

// When the old API server exits, its clients list their objects again from the stand-in. In a large cluster that takes
// seconds of CPU time, as does a new server's start, and the two together delay other requests by more than a second.
const (
	largeAPIServer = 1 << 30 // bytes of resident memory
	reconnectTime  = 4 * time.Second
)

// chooseStandIn gives a stand-in to each step that stops the API server, where one is wanted and can help.
func (p *planner) chooseStandIn() {
	apiServer, exists := p.facts.Manifests.Component(manifest.APIServer)
	if !exists || !p.req.StandIn && !p.req.StandInByDefault {
		return
	}
	serves := p.opts.Offline || p.facts.Health[apiServer.Name()].Up
	// An API server that was stopped for etcd's step comes back sooner without a stand-in.
	stoppedAlready := false
	// Behind the stand-in of etcd's step, the clients have moved by the time that the API server has its own.
	clientsHaveMoved := false
	for _, step := range p.steps {
		if !step.InterruptsAPI() || !step.StartsPod() {
			continue
		}
		var found model.Findings
		switch {
		case !serves || !p.opts.Offline && step.IsRepair():
			if p.req.StandIn {
				p.findings.Add(lint.Info, model.RuleStandInUnfit, step.Component,
					"the step is a repair, so it is made without a stand-in")
			}
		case step.Component == manifest.Etcd:
			found = p.checkStandInForEtcd(step, apiServer)
			step.StandIn = p.acceptStandIn(step, found)
		case !stoppedAlready:
			step.StandIn = p.acceptStandIn(step, p.checkStandIn(step.Before, step.After))
		}
		step.StandInOptional = step.StandIn && !p.req.StandIn
		if step.StandIn && step.Component == manifest.APIServer && !clientsHaveMoved && p.facts.StandIn.APIServerMemory >= largeAPIServer {
			step.StartDelay = reconnectTime
		}
		clientsHaveMoved = step.Component == manifest.Etcd && step.StandIn
		stoppedAlready = step.Component == manifest.Etcd && !step.StandIn
		if step.Component == manifest.APIServer {
			apiServer, serves = step.After, true
		}
	}
}

func (p *planner) checkStandIn(before, after manifest.File) model.Findings {
	found := standin.Check(before, after)
	if !p.opts.Offline {
		found = append(found, standin.CheckNode(before, p.facts.StandIn)...)
	}
	return found
}

// checkStandInForEtcd also notes which members the stand-in would use.
func (p *planner) checkStandInForEtcd(step *model.StepState, apiServer manifest.File) (found model.Findings) {
	for _, member := range p.facts.Etcd.Members {
		if !member.Local && !member.Learner && member.Health == etcd.Healthy {
			step.StandInEtcd = append(step.StandInEtcd, member.ClientURLs...)
		}
	}
	const hint = "change etcd in a run of its own, without --stand-in"
	switch _, overrides := apiServer.Flag("etcd-servers-overrides"); {
	case len(step.StandInEtcd) == 0:
		found.Add(lint.Error, model.RuleStandInUnfit, step.Component,
			"no API server can serve while the only member of etcd restarts").Hint(hint)
	case overrides:
		found.Add(lint.Error, model.RuleStandInUnfit, step.Component,
			"with --etcd-servers-overrides, a stand-in may need the member that restarts").Hint(hint)
	default:
		found = p.checkStandIn(apiServer, apiServer)
	}
	return found
}

// acceptStandIn adds what the checks have found. Unless the operator insists, an obstacle only rules the stand-in out.
func (p *planner) acceptStandIn(step *model.StepState, found model.Findings) bool {
	found = rulebook.Skip(found, p.opts.Skip)
	obstacle := slices.IndexFunc(found, standin.IsObstacle)
	if obstacle >= 0 && !p.req.StandIn {
		step.Notes, step.StandInEtcd = append(step.Notes, "there is no stand-in, because "+found[obstacle].Message), nil
		return false
	}
	for _, f := range found {
		if !slices.Contains(p.findings, f) {
			p.findings = append(p.findings, f)
		}
	}
	return true
}
