package upgrade

import (
	"slices"

	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// skewCluster returns the whole cluster if it could be asked, with this node as its manifests have it.
func (p *planner) skewCluster() skew.Cluster {
	members := slices.Clone(p.members)
	for i, m := range members {
		file, _ := p.files.component(m.Component)
		members[i].Version = p.version(file)
	}
	if p.inventory == nil {
		return skew.Cluster{Members: members}
	}
	p.inventory.Override(members...)
	return p.inventory.Skew()
}

// movesOf returns the changes of Kubernetes version that tasks have yet to make.
func movesOf(node string, tasks []*task) (moves []skew.Move, by []*task) {
	for _, t := range tasks {
		if t.pending() && !t.goingBack() && t.Action == ActionSwap && t.Component.IsKubernetes() && !t.Version.IsZero() {
			moves, by = append(moves, skew.Move{Node: node, Component: t.Component, To: t.Version}), append(by, t)
		}
	}
	return moves, by
}

// checkSkew walks the policy through every step.
func (p *planner) checkSkew() {
	members := p.skewCluster()
	moves, by := movesOf(p.node, p.tasks)
	for _, violation := range members.Walk(moves...) {
		if t := by[violation.Step]; t.Phase == notBegun {
			p.findings = append(p.findings, violation.Finding)
			remark{&p.findings[len(p.findings)-1]}.atImage(t.before(p.opts.ManifestsDir))
		}
	}
	for i, t := range by {
		at := slices.IndexFunc(members.Members, func(m skew.Member) bool { return m.Node == p.node && m.Component == t.Component })
		if at >= 0 && t.Phase == notBegun && !members.Members[at].Version.IsZero() && t.Version.MinorsAfter(members.Members[at].Version) < 0 {
			p.refuseDowngrade(t, members.Members[at].Version)
		}
		members = members.After(moves[i])
	}
}

func (p *planner) refuseDowngrade(t *task, from manifest.Version) {
	consent := "--skip-check " + string(ruleDowngrade)
	if p.req.Kind == KindRollback {
		consent = "--allow-minor-downgrade"
	}
	p.findings.add(lint.Error, ruleDowngrade, t.Component,
		"going back from %s to %s is not supported upstream: the newer minor may have stored objects that the older one cannot read, or whose new fields it drops",
		from.Series(), t.Version.Series()).atImage(t.before(p.opts.ManifestsDir)).
		hint("to accept that, pass %s; to undo what was stored too, restore the snapshot from before the upgrade", consent)
}
