package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// KubeadmFacts are the facts for the steps that run kubeadm.
type KubeadmFacts struct {
	Kubeadms     []kubeadm.Binary
	KubeadmErr   error
	Certificates []cluster.Certificate
}

func (p *planner) addKubeadmStep(action model.Action, from, to string) *model.StepState {
	step := &model.StepState{Step: model.Step{
		Component: manifest.Component(action), From: from, To: to, Result: model.Planned, Action: action,
	}}
	p.steps = append(p.steps, step)
	return step
}

// nodeVersion returns the release that all of the node's Kubernetes components share, or the zero Version.
func (p *planner) nodeVersion() manifest.Version {
	var shared manifest.Version
	for _, component := range manifest.Components() {
		file, ok := p.manifests.Component(component)
		if !ok || !component.IsKubernetes() {
			continue
		}
		version := file.Version()
		for _, step := range p.steps {
			if step.File == file.Name() {
				version = step.Version
			}
		}
		if version.IsZero() || !shared.IsZero() && version.Compare(shared) != 0 {
			return manifest.Version{}
		}
		shared = cmp.Or(shared, version)
	}
	return shared
}

// pickKubeadm returns the kubeadm for the first of the versions that has one, or adds a finding.
func (p *planner) pickKubeadm(
	pick func([]kubeadm.Binary, manifest.Version) (kubeadm.Binary, error), versions ...manifest.Version,
) kubeadm.Binary {
	var first error
	for _, version := range versions {
		binary, err := pick(p.facts.Kubeadms, version)
		if err == nil || p.opts.Offline {
			return binary
		}
		first = cmp.Or(first, p.facts.KubeadmErr, err)
	}
	if unusable, ok := errors.AsType[*kubeadm.UnusableError](first); ok {
		p.findings = append(p.findings, unusable.Finding())
	} else {
		p.findings.Add(lint.Error, model.RuleNodeUnusable, model.AboutKubeadm, "%v", first).
			Hint("name a working kubeadm with --kubeadm")
	}
	return kubeadm.Binary{}
}

func (p *planner) finishAt(version manifest.Version) {
	step := p.addKubeadmStep(model.ActionFinish, "", kubeadm.FormatVersion(version))
	step.Version, step.Patches, step.Kubeadm = version, p.req.Patches, p.pickKubeadm(kubeadm.PickForFinish, version)
	step.Notes = []string{fmt.Sprintf("kubeadm %s upgrades the add-ons, the kubelet's configuration and RBAC; "+
		"rollback does not undo that", version.Series())}
}

// finish plans the command of that name.
func (p *planner) finish() {
	if _, ok := p.find(manifest.APIServer, lint.Error); !ok {
		return
	}
	version := p.nodeVersion()
	if version.IsZero() {
		p.findings.Add(lint.Error, model.RuleFinishEarly, model.AboutKubeadm,
			"this node's components are not all at one known version").
			Hint("run `kubestep upgrade --to VERSION` first; `kubestep status` shows where they stand")
		return
	}
	finishedHere := func(n cluster.Node) bool { return n.Name == p.facts.NodeName && n.Finished.Compare(version) == 0 }
	if inv := p.inventory; inv != nil && inv.Config != nil && inv.Config.Version().Compare(version) == 0 &&
		slices.ContainsFunc(inv.Nodes, finishedHere) {
		recorded := kubeadm.FormatVersion(version)
		p.addKubeadmStep(model.ActionFinish, recorded, recorded).Result = model.Unchanged
		return
	}
	p.finishAt(version)
}
