package planner

import (
	"cmp"
	"slices"

	"kubestep/cluster/skew"
	"kubestep/internal/shell"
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
		var from manifest.Version // the release that it behaves as
		for _, m := range members.Members {
			if m.Node == p.facts.NodeName && m.Component == step.Component {
				from = m.Version.ActingAs(m.Emulated)
			}
		}
		if !step.Begun() && !from.IsZero() && step.ActsAs().MinorsAfter(from) < 0 {
			p.refuseDowngrade(step, from, step.ActsAs())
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
		Hint("to accept that, pass %s; to go back to the data from before the upgrade too, losing every write since, run\n  %s",
			consent, shell.Join("kubestep", "etcd", "restore", p.snapshotBefore(from), "--with-manifests"))
}

// snapshotBefore returns the latest snapshot that was taken before this node's API server first behaved as a minor.
func (p *planner) snapshotBefore(minor manifest.Version) string {
	for _, r := range slices.Backward(p.facts.Records) {
		var latest string
		for _, step := range r.Steps {
			latest = cmp.Or(step.Snapshot, latest)
			if step.Component == manifest.APIServer && step.Minors() > 0 && step.ActsAs().MinorsAfter(minor) == 0 && latest != "" {
				return latest
			}
		}
	}
	return "FILE"
}
