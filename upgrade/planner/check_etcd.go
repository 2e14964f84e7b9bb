package planner

import (
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// checkEtcd judges each step of etcd's, and decides which steps begin with a snapshot.
func (p *planner) checkEtcd() {
	members := p.facts.Etcd
	covered := false // by a snapshot with nothing but etcd's steps since
	for _, step := range p.unstarted() {
		switch {
		case step.Action == model.ActionEnableDowngrade:
			p.checkEnablingDowngrade(step, members)
			members = etcdAfter(members, step)
		case step.Restores() || !step.StopsPod():
		case step.Component == manifest.Etcd:
			p.checkEtcdStep(step, members)
			p.wantSnapshot(step)
			members, covered = members.After(step.Version), covered || step.TakeSnapshot
		case step.Component == manifest.APIServer:
			if step.ChangesMinor() && !covered {
				p.wantSnapshot(step)
			}
			covered = false
		}
	}
	p.checkResumedEtcdStep()

	if p.req.Kind != model.KindUpgrade || p.req.To.IsZero() || p.resumed != nil {
		return
	}
	if file, ok := p.manifests.Component(manifest.Etcd); ok && !p.req.EtcdAuto && p.route == nil {
		p.findings = append(p.findings, etcd.Behind(p.req.To, file.Version())...)
	} else if p.facts.ExternalEtcd {
		p.findings = append(p.findings, etcd.CheckExternal(p.facts.Etcd, p.req.To)...)
	}
}

func (p *planner) checkEnablingDowngrade(step *model.StepState, members etcd.Cluster) {
	if p.resumed != nil {
		return // a member may be away; the run looks again before it begins the step
	}
	for _, f := range etcd.CheckDowngrade(members, step.Version) {
		if p.req.Kind == model.KindRollback {
			f.Hint = p.restoreHint(f.Hint)
		}
		p.findings = append(p.findings, f)
	}
}

func (p *planner) checkEtcdStep(step *model.StepState, members etcd.Cluster) {
	if p.resumed != nil && slices.ContainsFunc(p.steps, (*model.StepState).InProgress) {
		return // the member may be away; the run looks again before it begins the step
	}
	from, to := step.EtcdVersions()
	if step.DisarmsAlarm {
		members = members.Without(etcd.NoSpace)
	}
	for _, f := range slices.Concat(etcd.Check(members, from, to), etcd.CheckQuota(members, step.Before, step.After)) {
		if p.opts.Offline && f.Severity == lint.Info {
			continue // it would be about the imagined member
		}
		if step.Minors() < 0 && f.Severity == lint.Error && p.req.Kind == model.KindRollback {
			f.Hint = p.restoreHint(f.Hint)
		}
		p.findings = append(p.findings, f)
	}
	if step.Minors() <= 0 || p.req.Reversible || !members.Downgrade.IsZero() {
		return
	}
	wayBack := "from then on, the only way back is to restore the snapshot taken before the step"
	if etcd.HasOnlineDowngrade(to) {
		wayBack = "`kubestep rollback` can still take it back, but only while every member is healthy; " +
			"otherwise the way back is the snapshot taken before the step"
	}
	switch {
	case p.opts.Offline:
		p.findings.Add(lint.Warning, model.RuleNoReturn, manifest.Etcd,
			"once the last member runs etcd %s, %s refuses the data", to.Series(), from.Series()).Hint("%s", wayBack)
	case etcd.Raises(members, step.Version):
		p.findings.Add(lint.Warning, model.RuleNoReturn, manifest.Etcd,
			"this step raises the cluster's version to %s, after which etcd %s refuses the data",
			to.Series(), from.Series()).
			Hint("%s", wayBack)
	default:
		p.findings.Add(lint.Info, model.RuleNoReturn, manifest.Etcd,
			"other members still run %s, so this step can be undone until the last of them is upgraded", from.Series())
	}
}

// checkResumedEtcdStep refuses early what the run itself would: stopping a member that the quorum now needs.
func (p *planner) checkResumedEtcdStep() {
	if _, listed := p.facts.Etcd.Local(); !listed || p.undoing() {
		return
	}
	for _, step := range p.steps {
		onDisk, _ := p.facts.Manifests.Named(step.File)
		replaced := step.Phase == model.Starting && model.SameContent(onDisk, step.After) &&
			!slices.Contains(p.facts.Interim, step.File)
		stopsEtcd := step.Component == manifest.Etcd && step.StopsPod() && !step.Restores()
		if stopsEtcd && step.InProgress() && !replaced {
			p.findings = append(p.findings, etcd.CheckQuorum(p.facts.Etcd)...)
		}
	}
}

// restoreHint names the snapshot from before the latest upgrade of etcd's minor, if one is kept.
func (p *planner) restoreHint(otherwise string) string {
	for _, r := range slices.Backward(p.facts.Records) {
		for _, step := range slices.Backward(r.Steps) {
			upgradedMinor := step.Component == manifest.Etcd && step.Minors() > 0
			if upgradedMinor && step.Snapshot != "" && (p.req.Run == "" || p.req.Run == r.ID) {
				return model.EtcdRecoveryHint(step)
			}
		}
	}
	return otherwise
}

func (p *planner) wantSnapshot(step *model.StepState) {
	if step.Action == model.ActionRestart || p.resumed != nil {
		return
	}
	answers := slices.ContainsFunc(p.facts.Etcd.Members, func(m etcd.Member) bool {
		return m.Health == etcd.Healthy || m.Health == etcd.Answering
	})
	step.TakeSnapshot = answers || p.opts.Offline
	if step.TakeSnapshot {
		return
	}
	severity := lint.Error
	if max(step.Minors(), step.ImageMinors()) <= 0 && !step.WasUp {
		severity = lint.Warning // a repair that changes no data
	}
	p.findings.Add(severity, model.RuleNoSnapshot, manifest.Etcd,
		"no etcd member answers, so no snapshot can be taken before %s changes", step.Component).
		Hint("see `kubestep doctor`, or copy etcd's data directory by hand while it is stopped")
}
