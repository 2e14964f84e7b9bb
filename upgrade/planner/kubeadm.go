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
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/merge"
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
	// Patches is the directory that was given, or else the one that the node last used.
	Patches string
	// Finish is how kubeadm would be run, if the cluster could be asked.
	Finish kubeadm.FinishOptions

	// These change nothing. They are nil without the cluster, and the first two also without its kubeadm-config.
	NewerDefaults func(kubeadm.Binary, manifest.File, manifest.Version) (merge.Result, error)
	// UpgradeAddon takes the objects that earlier steps leave, by their API paths.
	UpgradeAddon func(kubeadm.Binary, kubeadm.Addon, manifest.Version, map[string][]byte) (kubeadm.AddonUpgrade, error)
	Rollout      func(kubeadm.Addon) (cluster.Rollout, error)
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
	p.refuseKubeadm(err)
	return kubeadm.Binary{}
}

func (p *planner) refuseKubeadm(err error) {
	err = cmp.Or(p.facts.KubeadmErr, err)
	if unusable, ok := errors.AsType[*kubeadm.UnusableError](err); ok {
		p.findings = append(p.findings, unusable.Finding())
	} else {
		p.findings.Add(lint.Error, model.RuleNodeUnusable, model.AboutKubeadm, "%v", err).
			Hint("name a working kubeadm with --kubeadm")
	}
}

func (p *planner) finishAt(version manifest.Version) {
	p.refuseUncommitted("kube-proxy and the kubelet's configuration")
	step := p.addStep(model.ActionFinish, "", kubeadm.FormatVersion(version))
	step.Version, step.Patches, step.Kubeadm = version, p.facts.Patches, p.pickKubeadm(version)
	step.Notes = []string{fmt.Sprintf("kubeadm %s upgrades the kubelet's configuration and the cluster's RBAC; "+
		"rollback does not undo that", version.Series())}
	if p.facts.Finish.Apply && p.facts.Finish.ClusterInfoIsPrivate {
		step.Notes = append(step.Notes, "kubeadm's bootstrap-token phase is skipped, because it would let anonymous users read cluster-info again")
	}
	if p.facts.Manifests.HasControlPlane() && version.Minor >= 33 {
		step.Notes = append(step.Notes, "if kubelet.conf names the cluster's endpoint, kubeadm points it at this node's API server")
	}
	if step.Patches != "" {
		step.Notes = append(step.Notes, "it uses the patches in "+step.Patches+", and remembers that directory for this node")
	}
	step.ResetKubeletConfig = p.req.ResetKubeletConfig
	if p.inventory != nil {
		p.describeKubeletChange(step)
	}
	p.upgradeAddons(step.Kubeadm, version)
}

func (p *planner) describeKubeletChange(step *model.StepState) {
	if p.facts.KubeletErr != nil {
		p.findings.Add(lint.Error, model.RuleKubeletConfig, model.AboutKubelet, "%v", p.facts.KubeletErr).
			Hint(`correct it, and run the same command again; --patches "" forgets a directory that the node no longer uses`)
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
	var version manifest.Version
	if inv := p.inventory; !p.facts.Manifests.HasControlPlane() && inv != nil && inv.Config != nil && !inv.Node(p.facts.NodeName).ControlPlane {
		version = inv.Config.Version() // as kubeadm takes it on a worker
	} else if _, ok := p.find(manifest.APIServer, lint.Error); ok {
		version = p.nodeVersion()
	} else {
		return
	}
	if version.IsZero() {
		p.findings.Add(lint.Error, model.RuleFinishEarly, model.AboutKubeadm,
			"this node's components are not all at one known version").
			Hint("run `kubestep upgrade --to VERSION` first; `kubestep status` shows where they stand")
		return
	}
	finishedHere := func(n cluster.Node) bool {
		return n.Name == p.facts.NodeName && n.Finished.Compare(version) == 0 && n.Patches == p.facts.Patches
	}
	if inv := p.inventory; inv != nil && inv.Config != nil && inv.Config.Version().Compare(version) == 0 &&
		slices.ContainsFunc(inv.Nodes, finishedHere) {
		recorded := kubeadm.FormatVersion(version)
		p.addStep(model.ActionFinish, recorded, recorded).Result = model.Unchanged
		// An add-on's step may have been undone, or left for the last API server. Only kube-proxy shows that without kubeadm.
		binary, _ := kubeadm.PickForFinish(p.facts.Kubeadms, version)
		if slices.ContainsFunc(inv.Of(skew.KubeProxy), func(i cluster.Instance) bool { return i.Version.Compare(version) < 0 && !i.Version.IsZero() }) {
			binary = p.pickKubeadm(version)
		}
		p.upgradeAddons(binary, version)
		return
	}
	p.finishAt(version)
}
