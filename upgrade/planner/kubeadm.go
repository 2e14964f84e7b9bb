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

// recordVersions brings kubeadm-config up to date, if this is the last node to move.
func (p *planner) recordVersions() {
	if p.inventory == nil || p.inventory.Config == nil {
		return
	}
	config := p.inventory.Config
	var changes []kubeadm.Change
	set := func(field kubeadm.Field, to string) {
		change, _ := config.Change(field, to)
		for _, step := range p.steps {
			if i := slices.IndexFunc(step.Changes, func(c kubeadm.Change) bool { return c.Field == field }); i >= 0 {
				change.From = step.Changes[i].To
			}
		}
		if change.From != to {
			changes = append(changes, change)
		}
	}

	moved := func(is func(manifest.Component) bool) bool {
		return slices.ContainsFunc(p.steps, func(step *model.StepState) bool { return is(step.Component) })
	}
	version := p.nodeVersion()
	if moved(manifest.Component.IsKubernetes) && !version.IsZero() &&
		p.inventory.LastToReach(p.facts.NodeName, manifest.APIServer, version) {
		set(kubeadm.KubernetesVersion, kubeadm.FormatVersion(version))
		apiServer, _ := p.manifests.Component(manifest.APIServer)
		if p.req.Repository != "" && p.everywhere(apiServer.Image()) {
			set(kubeadm.ImageRepository, apiServer.Image().Repository())
		}
	}
	file, _ := p.manifests.Component(manifest.Etcd)
	isEtcd := func(c manifest.Component) bool { return c == manifest.Etcd }
	if moved(isEtcd) && p.facts.Etcd.After(file.Version()).AllRun(file.Version()) {
		set(kubeadm.EtcdImageTag, file.Image().Tag())
		if repository := file.Image().Repository(); repository != config.Repository(manifest.Etcd) {
			set(kubeadm.EtcdImageRepository, repository)
		}
	}
	p.changeConfig(changes)
}

// everywhere reports whether the other nodes' API servers come from an image's repository.
func (p *planner) everywhere(image manifest.Image) bool {
	return !slices.ContainsFunc(p.inventory.Of(manifest.APIServer), func(i cluster.Instance) bool {
		return i.Node != p.facts.NodeName && i.Image.Repository() != image.Repository()
	})
}

func (p *planner) changeConfig(changes []kubeadm.Change) {
	if len(changes) == 0 {
		return
	}
	step := p.addKubeadmStep(model.ActionKubeadmConfig, changes[0].From, changes[0].To)
	step.Changes = changes
	for _, c := range changes {
		note := fmt.Sprintf("%s: %s -> %s", c.Field, cmp.Or(c.From, "unset"), cmp.Or(c.To, "unset"))
		step.Notes = append(step.Notes, note)
	}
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

// renewCerts returns the step that renews the certificates, if the request asks for one.
func (p *planner) renewCerts() *model.StepState {
	if !p.req.RenewCerts {
		return nil
	}
	apiServer, _ := p.facts.Manifests.Component(manifest.APIServer)
	step := p.addKubeadmStep(model.ActionRenewCerts, "", "")
	step.Kubeadm = p.pickKubeadm(kubeadm.Pick, cmp.Or(p.req.To, p.version(apiServer)), p.version(apiServer))
	step.Notes = []string{"kubeadm renews this node's certificates and kubeconfig files; rollback does not undo that"}
	return step
}

// restartFor restarts every component that no other step does, since each reads its certificates only at start.
// So that a second run changes nothing, fresh ones are renewed only along with an upgrade.
func (p *planner) restartFor(renewal *model.StepState) {
	if renewal == nil {
		return
	}
	moves := slices.ContainsFunc(p.steps, func(step *model.StepState) bool { return step.Action == model.ActionSwap })
	withoutRenewal := cluster.CertificateFindings(p.facts.Certificates, p.facts.Now, false)
	withRenewal := cluster.CertificateFindings(p.facts.Certificates, p.facts.Now, true)
	if !moves && !p.opts.Offline && len(withoutRenewal) == len(withRenewal) {
		renewal.Result, renewal.Notes = model.Unchanged, nil
		p.findings.Add(lint.Info, model.RuleCertsFresh, model.AboutKubeadm,
			"no certificate is near its end and no version changes, so none is renewed")
	}
	// kubeadm-config's step waits for the pods to settle, so it stays last.
	var trailing []*model.StepState
	if last := len(p.steps) - 1; p.steps[last].Action == model.ActionKubeadmConfig {
		p.steps, trailing = p.steps[:last:last], p.steps[last:]
	}
	for _, component := range manifest.Components() {
		file, ok := p.manifests.Component(component)
		if !ok || !component.IsKubernetes() || p.restarts(file.Name()) {
			continue
		}
		if renewal.Result == model.Unchanged && !p.startedBeforeRenewal(file) {
			continue
		}
		i := slices.IndexFunc(p.steps, func(s *model.StepState) bool {
			return s.File == file.Name() && s.Action == model.ActionNone
		})
		if i < 0 {
			i = len(p.steps)
			p.change(file)
		}
		p.steps[i].Action, p.steps[i].Result = model.ActionRestart, model.Planned
		p.steps[i].Notes = []string{"it is restarted to load the renewed certificates"}
	}
	p.steps = append(p.steps, trailing...)
}

// startedBeforeRenewal reports whether an earlier run renewed the certificates, and failed before it restarted a pod.
func (p *planner) startedBeforeRenewal(file manifest.File) bool {
	started := p.facts.Health[file.Name()].Started
	renewedSince := func(s *model.StepState) bool {
		return s.Action == model.ActionRenewCerts && s.Begun() && s.Started.After(started)
	}
	return !started.IsZero() &&
		slices.ContainsFunc(p.facts.Records, func(r *model.Record) bool { return r.HasStep(renewedSince) })
}
