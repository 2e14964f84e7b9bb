package planner

import (
	"cmp"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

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

// renewCertsAlone plans `certs renew`.
func (p *planner) renewCertsAlone() { p.restartFor(p.renewCerts()) }
