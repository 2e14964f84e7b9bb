package planner

import (
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
	"kubestep/upgrade/model"
)

// withKubeadmDefaults merges into a manifest what the target's kubeadm writes differently from an earlier one. Without
// --kubeadm-defaults it only shows that, and only if that kubeadm is at hand.
func (p *planner) withKubeadmDefaults(file manifest.File, release manifest.Version) manifest.File {
	asked, component := p.req.KubeadmDefaults, file.Component()
	binary, err := kubeadm.Pick(p.facts.Kubeadms, release)
	switch {
	case err != nil && asked:
		p.refuseKubeadm(err)
		return file
	case p.facts.NewerDefaults == nil && asked:
		p.findings.Add(lint.Error, model.RuleNotRendered, model.AboutKubeadm, "--kubeadm-defaults needs the ConfigMap kubeadm-config").
			Hint("leave that flag out until the cluster answers, and `kubestep status` finds the ConfigMap usable")
		return file
	case err != nil, p.facts.NewerDefaults == nil:
		return file
	}
	result, err := p.facts.NewerDefaults(binary, file, release)
	merged := file
	if err == nil {
		merged, err = file.WithChanges(result.Changes)
	}
	severity := lint.Info
	if asked {
		severity = lint.Error
	}
	if err != nil {
		p.findings.Add(severity, model.RuleNotRendered, component, "what kubeadm %s would change in %s cannot be merged: %s",
			binary.Version, file.Name(), mask.For(file).Text(err.Error())).Hint(renderHint)
		return file
	}
	if len(result.Conflicts) > 0 {
		p.findings.Add(severity, model.RuleDefaultsConflict, component, "kubeadm %s changes fields of %s that have been edited by hand:%s",
			binary.Version, file.Name(), mask.For(file).Text(describeConflicts(result.Conflicts))).
			Hint("give them kubeadm's values with `kubestep edit %s`, or keep yours with --skip-check %s", component, model.RuleDefaultsConflict)
	}
	if asked {
		return merged
	}
	if len(result.Changes) > 0 {
		p.findings.Add(lint.Info, model.RuleNewerDefaults, component, "kubeadm %s would also change this in %s: %s",
			binary.Version, file.Name(), kubeadm.DescribeChanges(result.Changes)).
			Hint("add --kubeadm-defaults to make those changes in the same step, and to see their diff")
	}
	return file
}
