package planner

import (
	"slices"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// keepLeaseForNewPod keeps the controller manager's lease on this node while another node has yet to get the new version.
// A freed lease goes to whichever standby asks first, and each new leader must fill its caches before it works.
func (p *planner) keepLeaseForNewPod() {
	if p.inventory == nil || slices.ContainsFunc(p.steps, (*model.StepState).PausesClients) {
		return // the other nodes have to take over while this one has no API
	}
	for _, step := range p.steps {
		changesVersion := !step.Version.IsZero() && step.Version != step.Before.Version()
		if step.Component != manifest.ControllerManager || !step.StartsPod() || !step.WasUp || !changesVersion {
			continue
		}
		step.KeepsLease = slices.ContainsFunc(p.inventory.Instances, func(other cluster.Instance) bool {
			return other.Component == step.Component && other.Node != p.facts.NodeName && other.Version != step.Version
		})
	}
}
