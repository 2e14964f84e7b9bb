package upgrade

import (
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// checkEtcd judges each step of etcd's, and decides which steps begin with a snapshot.
func (p *planner) checkEtcd() {
	members := p.etcd
	covered := false // by a snapshot with nothing but etcd's steps since
	for _, t := range p.ahead() {
		switch {
		case t.Action == ActionRestore || !t.restartsPod():
		case t.Component == manifest.Etcd:
			p.checkEtcdStep(t, members)
			members, covered = members.After(t.Version), true
			p.wantSnapshot(t)
		case t.Component == manifest.APIServer:
			if t.minors() != 0 && !covered {
				p.wantSnapshot(t)
			}
			covered = false
		}
	}

	if p.req.Kind != KindUpgrade || p.req.To.IsZero() || p.resumed != nil {
		return
	}
	if file, ok := p.state.component(manifest.Etcd); ok && !p.req.EtcdAuto && p.route == nil {
		p.findings = append(p.findings, etcd.Behind(p.req.To, file.Version())...)
	} else if p.externalEtcd {
		p.findings = append(p.findings, etcd.CheckExternal(p.etcd, p.req.To)...)
	}
}

func (p *planner) checkEtcdStep(t *task, members etcd.Cluster) {
	if p.resumed != nil && slices.ContainsFunc(p.tasks, (*task).inFlight) {
		return // the member may be away; the run looks again before it begins the step
	}
	for _, f := range etcd.Check(members, manifest.Image(t.From).Version(), t.Version) {
		if p.opts.Offline && f.Severity == lint.Info {
			continue // it would be about the imagined member
		}
		if t.minors() < 0 && f.Severity == lint.Error && p.req.Kind == KindRollback {
			f.Hint = p.restoreHint(f.Hint)
		}
		p.findings = append(p.findings, f)
	}
	if t.minors() <= 0 {
		return
	}
	from := manifest.Image(t.From).Version().Series()
	switch {
	case p.opts.Offline:
		p.findings.add(lint.Warning, ruleNoReturn, manifest.Etcd, "once the last member runs etcd %s, %s refuses the data", t.Version.Series(), from).
			hint("from then on, the only way back is to restore the snapshot taken before the step")
	case etcd.Raises(members, t.Version):
		p.findings.add(lint.Warning, ruleNoReturn, manifest.Etcd, "this step raises the cluster's version to %s, after which etcd %s refuses the data", t.Version.Series(), from).
			hint("from then on, the only way back is to restore the snapshot taken before the step")
	default:
		p.findings.add(lint.Info, ruleNoReturn, manifest.Etcd, "other members still run %s, so this step can be undone until the last of them is upgraded", from)
	}
}

// restoreHint names the snapshot from before the latest upgrade of etcd's minor, if one is kept.
func (p *planner) restoreHint(otherwise string) string {
	for _, r := range slices.Backward(p.records) {
		for _, t := range slices.Backward(r.Tasks) {
			if t.Component == manifest.Etcd && t.minors() > 0 && t.Snapshot != "" && (p.req.Run == "" || p.req.Run == r.ID) {
				return wayBack(t)
			}
		}
	}
	return otherwise
}

func (p *planner) wantSnapshot(t *task) {
	if t.Action != ActionSwap || p.resumed != nil {
		return
	}
	answers := slices.ContainsFunc(p.etcd.Members, func(m etcd.Member) bool { return m.Health == etcd.Healthy || m.Health == etcd.Answering })
	if t.TakeSnapshot = answers || p.opts.Offline; t.TakeSnapshot {
		return
	}
	severity := lint.Error
	if t.minors() <= 0 && !t.WasUp {
		severity = lint.Warning // a repair that changes no data
	}
	p.findings.add(severity, ruleNoSnapshot, manifest.Etcd, "no etcd member answers, so no snapshot can be taken before %s changes", t.Component).
		hint("see `kubestep doctor`, or copy etcd's data directory by hand while it is stopped")
}
