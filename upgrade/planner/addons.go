package planner

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
	"kubestep/manifest/merge"
	"kubestep/upgrade/model"
)

// upgradeAddons adds a step for each add-on that changes. They wait for the last API server, as they do with kubeadm.
func (p *planner) upgradeAddons(binary kubeadm.Binary, version manifest.Version) {
	if p.inventory == nil || p.inventory.Config == nil || binary.Path == "" || !p.facts.Manifests.HasControlPlane() {
		return
	}
	if !p.inventory.LastToReach(p.facts.NodeName, manifest.APIServer, version) {
		last := p.steps[len(p.steps)-1]
		last.Notes = append(last.Notes, fmt.Sprintf("the add-ons are left for a `kubestep finish` after every API server is at %s", version))
		return
	}
	for _, addon := range p.inventory.Config.Addons() {
		upgrade, err := p.facts.UpgradeAddon(binary, addon, version, p.newObjects)
		if err != nil {
			p.findings.Add(lint.Error, model.RuleNotRendered, manifest.Component(addon),
				"kubestep cannot determine how kubeadm %s would change %s: %v", binary.Version, addon, err).Hint(renderHint)
			continue
		}
		if len(upgrade.Conflicts) > 0 {
			p.findings.Add(lint.Error, model.RuleAddonConflict, manifest.Component(addon),
				"kubeadm %s changes fields of %s that have been edited by hand:%s", binary.Version, addon, describeConflicts(upgrade.Conflicts)).
				Hint("give them kubeadm's values with `kubectl -n kube-system edit`, or keep yours with --skip-check %s", model.RuleAddonConflict)
		}
		if len(upgrade.Objects) == 0 {
			continue
		}
		var files []model.FileChange
		for _, object := range upgrade.Objects {
			files, p.newObjects[object.Path] = append(files, model.FileChange{Path: object.Path, Before: object.Before, After: object.After}), object.After
		}
		step := p.changeAddon(addon, string(upgrade.From), string(upgrade.To), files)
		step.Notes = append(step.Notes, upgrade.Notes...)
	}
}

const renderHint = "check the ConfigMap kubeadm-config and the directory of patches; `kubeadm config validate` explains an error in the former"

func (p *planner) changeAddon(addon kubeadm.Addon, from, to string, files []model.FileChange) *model.StepState {
	step := p.addStep(model.ActionAddon, from, to)
	step.Component, step.Files = manifest.Component(addon), files
	step.Notes = []string{"its hand edits stay, and its objects are kept with the run; if the rollout fails, they are put back"}
	if p.facts.Rollout == nil {
		return step // checkNode refuses a plan without the cluster
	}
	rollout, err := p.facts.Rollout(addon)
	step.WasUp = err == nil && rollout.Complete && !rollout.Manual
	why := rollout.String()
	switch {
	case step.WasUp:
		return step
	case err != nil:
		why = err.Error()
	case rollout.Manual:
		why = "it is paused, or its update strategy is OnDelete"
	case p.req.Kind == model.KindRollback:
		return step // the rollback may be what repairs it
	}
	p.findings.Add(lint.Error, model.RuleAddonUnavailable, step.Component, "a rollout of %s could not complete: %s", addon, why).
		Hint("see `kubectl -n kube-system get pods -o wide`; to change it without waiting for its pods, pass --skip-check %s",
			model.RuleAddonUnavailable)
	return step
}

func describeConflicts(conflicts []merge.Change) string {
	var text strings.Builder
	for _, c := range conflicts {
		show := func(value *merge.Value) string {
			if value == nil {
				return "absent"
			} else if slices.Contains(c.Path, "env") || bytes.Contains(value.JSON(), []byte(`"env":`)) {
				return "a value that is not shown"
			}
			return mask.Masker{}.Text(string(value.JSON()))
		}
		fmt.Fprintf(&text, "\n  %s is %s, and with kubeadm it would be %s", kubeadm.DescribePath(c.Path), show(c.From), show(c.To))
	}
	return text.String()
}
