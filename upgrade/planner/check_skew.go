package planner

import (
	"cmp"

	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// skewCluster returns the whole cluster if it could be asked, with this node as its manifests have it.
func (p *planner) skewCluster() skew.Cluster {
	if p.inventory == nil {
		return skew.Cluster{Members: p.localMembers()}
	}
	return p.inventory.Skew()
}

// checkSkew walks the policy through every step.
func (p *planner) checkSkew() {
	if p.undoing() {
		return
	}
	members := p.skewCluster()
	moves, steps := model.SkewMoves(p.facts.NodeName, p.steps)
	for _, violation := range members.Walk(moves...) {
		if step := steps[violation.Step]; !step.Begun() {
			p.findings.Append(violation.Finding).AtImage(step.Before)
		}
	}
	for i, step := range steps {
		var from manifest.Version
		for _, m := range members.Members {
			if m.Node == p.facts.NodeName && m.Component == step.Component {
				from = m.Version
			}
		}
		switch {
		case step.Begun() || from.IsZero():
		case step.Version.MinorsAfter(from) < 0:
			p.refuseDowngrade(step, from, step.Version)
		case step.EmulatedMinors() < 0:
			p.refuseDowngrade(step,
				cmp.Or(step.Before.EmulatedVersion(), from), cmp.Or(step.After.EmulatedVersion(), step.Version))
		}
		members = members.After(moves[i])
	}
}

func (p *planner) refuseDowngrade(step *model.StepState, from, to manifest.Version) {
	consent := "--skip-check " + string(model.RuleDowngrade)
	if p.req.Kind == model.KindRollback {
		consent = "--allow-minor-downgrade"
	}
	p.findings.Add(lint.Error, model.RuleDowngrade, step.Component,
		"going back from %s to %s is not supported upstream: "+
			"the newer minor may have stored objects that the older one cannot read, or whose new fields it drops",
		from.Series(), to.Series()).AtImage(step.Before).
		Hint("to accept that, pass %s; to undo what was stored too, restore the snapshot from before the upgrade",
			consent)
}
