package planner

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	// Kubelet is what kubeadm would do to the kubelet's configuration.
	Kubelet    kubeadm.KubeletChange
	KubeletErr error
	// Finish is how kubeadm would be run, if the cluster could be asked.
	Finish kubeadm.FinishOptions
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

// pickKubeadm returns the kubeadm that can finish the upgrade to a version, or adds a finding.
func (p *planner) pickKubeadm(version manifest.Version) kubeadm.Binary {
	binary, err := kubeadm.PickForFinish(p.facts.Kubeadms, version)
	if err == nil || p.opts.Offline {
		return binary
	}
	err = cmp.Or(p.facts.KubeadmErr, err)
	if unusable, ok := errors.AsType[*kubeadm.UnusableError](err); ok {
		p.findings = append(p.findings, unusable.Finding())
	} else {
		p.findings.Add(lint.Error, model.RuleNodeUnusable, model.AboutKubeadm, "%v", err).
			Hint("name a working kubeadm with --kubeadm")
	}
	return kubeadm.Binary{}
}

func (p *planner) finishAt(version manifest.Version) {
	p.refuseUncommitted("kube-proxy and the kubelet's configuration")
	step := p.addStep(model.ActionFinish, "", kubeadm.FormatVersion(version))
	step.Version, step.Patches, step.Kubeadm = version, p.req.Patches, p.pickKubeadm(version)
	step.Notes = []string{fmt.Sprintf("kubeadm %s upgrades the add-ons, the kubelet's configuration and RBAC; "+
		"rollback does not undo that", version.Series())}
	step.Notes = append(step.Notes, p.facts.Finish.Notes()...)
	step.ResetKubeletConfig = p.req.ResetKubeletConfig
	if p.inventory != nil {
		p.describeKubeletChange(step)
	}
}

func (p *planner) describeKubeletChange(step *model.StepState) {
	if p.facts.KubeletErr != nil {
		p.findings.Add(lint.Error, model.RuleKubeletConfig, model.AboutKubelet, "%v", p.facts.KubeletErr).
			Hint("correct it, and run the same command again")
		return
	}
	change, before := p.facts.Kubelet, p.facts.ReadFile(kubeadm.KubeletConfigPath).Data
	if names := change.HandSet.Names(); len(names) > 0 {
		step.Notes = append(step.Notes,
			fmt.Sprintf("these differ from the ConfigMap kubelet-config, and keep this node's values: %s; "+
				"--reset-kubelet-config takes the cluster's instead", strings.Join(names, ", ")))
	}
	step.Notes = append(step.Notes,
		"the kubelet's old files are kept with the run, and it reads the new ones at its next start")
	shownEarlier := slices.ContainsFunc(p.steps, func(s *model.StepState) bool {
		return s != step && s.Action == step.Action
	})
	if after := change.After.YAML(); !shownEarlier && !bytes.Equal(before, after) {
		step.Files = []model.FileChange{{Path: kubeadm.KubeletConfigPath, Before: before, After: after}}
	}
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
		p.addStep(model.ActionFinish, recorded, recorded).Result = model.Unchanged
		return
	}
	p.finishAt(version)
}
