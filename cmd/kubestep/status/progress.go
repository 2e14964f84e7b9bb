package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const ruleIncomplete lint.Rule = "upgrade-incomplete"

// progress recognises an upgrade that stopped part of the way, whichever tool made it.
func (b *builder) progress() {
	target := b.target()
	oldest, _ := b.apiServerVersions()
	if oldest.IsZero() {
		return
	}
	// The follow-up commands are kubeadm's and kubestep's, and do not apply to a hosted control plane.
	hosted := b.Node == nil && len(b.inv.ControlPlane()) == 0
	if !hosted && target.MinorsAfter(oldest) <= 1 {
		b.report.FollowUps = b.inv.FollowUps(target)
	}

	var behind, nodes []string
	for _, component := range manifest.Components() {
		var on []string
		for _, instance := range b.inv.Of(component) {
			if component.IsKubernetes() && !instance.Version.IsZero() && instance.Version.Compare(target) < 0 {
				on = append(on, instance.Node)
			}
		}
		if len(on) > 0 {
			behind = append(behind, fmt.Sprintf("%s on %s", component, cluster.NodeList(on)))
			nodes = append(nodes, on...)
		}
	}
	if len(behind) == 0 {
		return
	}
	f := lint.Finding{
		Rule: ruleIncomplete, Severity: lint.Warning, Component: "control plane",
		Message: fmt.Sprintf("an upgrade to %s is under way or was aborted. Still behind: %s",
			target, strings.Join(behind, "; ")),
		Hint: fmt.Sprintf("that is more than one minor for an API server; on %s, this prints the route:\n"+
			"  kubestep plan --to %s", slices.Min(nodes), target),
	}
	if len(b.report.FollowUps) > 0 {
		next := b.report.FollowUps[0]
		f.Hint = fmt.Sprintf("to continue it, run this on %s:\n  %s", oneAtATime(next.Nodes), next.Commands[0])
	}
	b.add(f)
}

// target is the newest version that any control-plane manifest is known to ask for.
func (b *builder) target() manifest.Version {
	var newest manifest.Version
	consider := func(component manifest.Component, version manifest.Version) {
		if component.IsKubernetes() && version.Compare(newest) > 0 {
			newest = version
		}
	}
	for _, instance := range b.inv.Instances {
		if !b.isThisNode(instance.Node) {
			consider(instance.Component, instance.Version)
		}
	}
	if b.report.Node != nil {
		for _, pod := range b.report.Node.Pods {
			consider(pod.Component, cmp.Or(pod.Disk, pod.Running))
		}
	}
	return newest
}

func oneAtATime(nodes []string) string {
	if len(nodes) > 1 {
		return cluster.NodeList(nodes) + ", one at a time"
	}
	return cluster.NodeList(nodes)
}
