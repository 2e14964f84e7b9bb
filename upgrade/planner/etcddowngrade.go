package planner

import (
	"fmt"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func downgradeStep(action model.Action, from, to manifest.Version, note string) *model.StepState {
	return &model.StepState{
		Step: model.Step{
			Component: manifest.Component(action), Action: action, Result: model.Planned,
			From: from.Series(), To: to.Series(), Notes: []string{note},
		},
		Version: manifest.Version{Major: to.Major, Minor: to.Minor},
	}
}

func enableDowngrade(to manifest.Version, why string) *model.StepState {
	return downgradeStep(model.ActionEnableDowngrade, to.AddMinors(1), to,
		fmt.Sprintf("every etcd member keeps its data readable by %s, %s; no pod restarts", to.Series(), why))
}

func (p *planner) cancelEtcdDowngrade() *model.StepState {
	from := p.facts.Etcd.Downgrade
	step := downgradeStep(model.ActionCancelDowngrade, from, from.AddMinors(1),
		"etcd's cluster version rises to that of its members; no pod restarts")
	p.steps = append(p.steps, step)
	return step
}

// etcdAfter returns the members as a step leaves them.
func etcdAfter(members etcd.Cluster, step *model.StepState) etcd.Cluster {
	switch {
	case step.Action == model.ActionEnableDowngrade:
		return members.WithDowngrade(step.Version)
	case step.Component == manifest.Etcd && step.StopsPod() && !step.Restores():
		return members.After(step.Version)
	}
	return members
}

// plannedEtcd returns the members after the steps so far.
func (p *planner) plannedEtcd() etcd.Cluster {
	members := p.facts.Etcd
	for _, step := range p.steps {
		members = etcdAfter(members, step)
	}
	return members
}

// enableEtcdDowngrades adds the step that must come before etcd goes back a minor. The first is made before any
// pod is touched, so that a cluster which refuses it is left as it was.
func (p *planner) enableEtcdDowngrades() {
	members, at := p.facts.Etcd, 0
	if len(p.steps) > 0 && p.steps[0].Action == model.ActionRenewCerts {
		at++
	}
	for _, step := range slices.Clone(p.steps) {
		if step.Component != manifest.Etcd || step.Action != model.ActionSwap {
			continue
		}
		if step.Minors() < 0 && members.NeedsDowngrade(step.Version) {
			enable := enableDowngrade(step.Version, "so that it can go back with no write lost")
			enable.TakeSnapshot, enable.Notes = true, append([]string{snapshotNote}, enable.Notes...)
			if p.beginsWithRepair() {
				at = slices.Index(p.steps, step)
			}
			p.steps, members = slices.Insert(p.steps, at, enable), etcdAfter(members, enable)
		}
		members, at = etcdAfter(members, step), slices.Index(p.steps, step)+1
	}
}

// keepEtcdReversible enables a downgrade once a reversible upgrade has taken the last member to a new minor.
func (p *planner) keepEtcdReversible() {
	members := p.plannedEtcd()
	raised := func(s *model.StepState) bool {
		return s.Component == manifest.Etcd && s.Minors() > 0 && s.Version.MinorsAfter(members.Version) == 0 &&
			(s.Result == model.Planned || s.Result == model.Done)
	}
	raisedEarlier := slices.ContainsFunc(model.UncommittedRuns(p.facts.Records), func(r *model.Record) bool { return r.HasStep(raised) })
	if p.req.Reversible && members.Downgrade.IsZero() && etcd.HasOnlineDowngrade(members.Version) &&
		(raisedEarlier || slices.ContainsFunc(p.steps, raised)) {
		p.steps = append(p.steps, enableDowngrade(members.Version.AddMinors(-1), "until `kubestep commit`"))
	}
}

// undoEtcdDowngrade cancels a downgrade that a run has enabled, if the rollback leaves no member on the older minor.
func (p *planner) undoEtcdDowngrade(target *model.Record) {
	enabled, members := target.StepFor(model.ActionEnableDowngrade), p.plannedEtcd()
	if enabled != nil && enabled.Begun() && !target.Reversible && members.Downgrade == enabled.Version &&
		len(members.NotOn(members.Downgrade)) == len(members.Members) {
		p.cancelEtcdDowngrade()
	}
}
