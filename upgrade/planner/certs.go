package planner

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// renewCerts puts the renewal of the certificates before the steps so far, and restarts the pods that hold an old one.
func (p *planner) renewCerts() {
	expired := slices.ContainsFunc(p.facts.Certificates, func(c cluster.Certificate) bool {
		return c.Renewable() && c.Expired(p.facts.Now)
	})
	asked := p.asksForRenewal() || p.req.RenewByDefault && expired
	moves := slices.ContainsFunc(p.steps, func(s *model.StepState) bool {
		return s.Action == model.ActionSwap && (asked || s.Component.IsKubernetes())
	})
	if !asked && (!p.req.RenewByDefault || !moves || p.opts.Offline) {
		return
	}

	step := &model.StepState{Step: model.Step{
		Component: manifest.Component(model.ActionRenewCerts), Action: model.ActionRenewCerts, Result: model.Planned,
	}}
	step.Validity, step.Repairs = cluster.DefaultValidity, expired || p.beginsWithRepair()
	if p.inventory != nil && p.inventory.Config != nil {
		step.Validity = cmp.Or(p.inventory.Config.CertificateValidityPeriod.Duration, step.Validity)
	}
	chosen := p.chooseCertificates(asked, step.Validity)
	// So that a second run changes nothing, an upgrade renews fresh ones only along with a change of version.
	due := moves || p.req.Kind == model.KindRenewCerts ||
		slices.ContainsFunc(chosen, func(c cluster.Certificate) bool { return c.NearExpiry(p.facts.Now) })
	switch {
	case p.opts.Offline:
		step.Notes = []string{"the certificates that kubeadm manages are renewed"}
	case len(chosen) > 0 && due:
		p.describeRenewal(step, chosen, asked)
	case !asked || lint.HasError(p.findings):
		return
	default:
		step.Result = model.Unchanged
		p.findings.Add(lint.Info, model.RuleCertsFresh, model.AboutKubeadm, "no certificate needs to be renewed")
	}
	p.steps = slices.Insert(p.steps, 0, step)
	p.restartHolders(step)
}

func (p *planner) asksForRenewal() bool {
	return p.req.RenewCerts || p.req.Kind == model.KindRenewCerts
}

func (p *planner) certificatePath(name string) string {
	return filepath.Join(p.opts.ManifestsDir, "..", name)
}

// chooseCertificates returns those to renew, and reports those that cannot be. Unless the operator has asked for a
// renewal, it restarts no Kubernetes component that the upgrade would have left alone.
func (p *planner) chooseCertificates(asked bool, validity time.Duration) (chosen []cluster.Certificate) {
	apiServer, _ := p.manifests.Component(manifest.APIServer)
	unrenewable := map[string][]cluster.Certificate{}
	renewable := false
	for _, c := range p.facts.Certificates {
		holders := slices.DeleteFunc(p.holdersOf(c.File), func(f manifest.File) bool {
			return !p.manifests.Role(f).IsKubernetes()
		})
		if len(holders) == 0 {
			holders = []manifest.File{apiServer}
		}
		restartedAnyway := !slices.ContainsFunc(holders, func(f manifest.File) bool { return !p.restarts(f.Name()) })
		renewable = renewable || c.Renewable()
		switch {
		case !c.ManagedByKubeadm() || !asked && !restartedAnyway:
		case !c.Renewable():
			why := cmp.Or(c.Problem, c.CannotRenew)
			unrenewable[why] = append(unrenewable[why], c)
		case c.Expires.Before(p.facts.Now.Add(validity)):
			chosen = append(chosen, c)
		}
	}

	severity := lint.Warning
	if asked && !renewable {
		severity = lint.Error
	}
	for _, why := range slices.Sorted(maps.Keys(unrenewable)) {
		group := unrenewable[why]
		p.findings.Add(severity, model.RuleCannotRenew, model.AboutKubeadm,
			"%s cannot be renewed, because %s; the first expires on %s",
			strings.Join(filesOf(group), ", "), why, group[0].Expires.Format(time.DateOnly)).
			Hint("have them issued again before then, and restart their pods with `kubestep restart`")
	}
	if !slices.ContainsFunc(p.facts.Certificates, cluster.Certificate.ManagedByKubeadm) && !p.opts.Offline {
		p.findings.Add(severity, model.RuleCannotRenew, model.AboutKubeadm,
			"no certificate is renewed, because %s holds none of kubeadm's", p.certificatePath("")).
			Hint("renew them in the way that they were issued; `--renew-certs=false` leaves this check out")
	}
	return chosen
}

func filesOf(certificates []cluster.Certificate) (names []string) {
	for _, c := range certificates {
		names = append(names, c.File)
	}
	return names
}

func (p *planner) describeRenewal(step *model.StepState, chosen []cluster.Certificate, asked bool) {
	step.Certificates = slices.Sorted(slices.Values(filesOf(chosen)))
	step.From, step.To = chosen[0].Expires.Format(time.DateOnly), p.facts.Now.Add(step.Validity).Format(time.DateOnly)
	step.Notes = []string{
		"these are signed again, with the same keys and names: " + strings.Join(step.Certificates, ", "),
		"the old files are kept with the run; neither an undo nor a rollback puts them back",
	}
	if slices.Contains(step.Certificates, "pki/etcd/server.crt") {
		step.Notes = append(step.Notes,
			"etcd reads its certificates for each new connection, and needs no restart for them")
	}
	if slices.Contains(step.Certificates, "admin.conf") {
		step.Notes = append(step.Notes, "a copy of admin.conf, such as ~/.kube/config, keeps its old date")
	}
	if !asked {
		step.Notes = append(step.Notes, "--renew-certs=false leaves the certificates as they are")
	}
}

// holdersOf returns the pods that read a certificate when they start.
func (p *planner) holdersOf(name string) []manifest.File {
	path := p.certificatePath(name)
	return slices.DeleteFunc(p.inOrder(), func(file manifest.File) bool {
		return file.Component() == manifest.Etcd || !slices.ContainsFunc(p.inputsOf(file), func(in lint.Input) bool {
			return in.OnNode == path || disk.SameFile(in.OnNode, path)
		})
	})
}

func (p *planner) inputsOf(file manifest.File) []lint.Input {
	if _, known := p.inputs[string(file.Data)]; !known {
		p.inputs[string(file.Data)] = lint.Inputs(file, p.facts.Host)
	}
	return p.inputs[string(file.Data)]
}

// restartHolders also restarts a pod whose certificate has changed since it started, as after a run that failed.
func (p *planner) restartHolders(renewal *model.StepState) {
	// kubeadm-config's step waits for the pods to settle, so it stays last.
	var trailing []*model.StepState
	if last := len(p.steps) - 1; p.steps[last].Action == model.ActionKubeadmConfig {
		p.steps, trailing = p.steps[:last:last], p.steps[last:]
	}
	for _, file := range p.inOrder() {
		holdsOld, holdsExpired := p.opts.Offline && file.Component().IsKubernetes(), false
		for _, c := range p.facts.Certificates {
			if !c.ManagedByKubeadm() || !slices.ContainsFunc(p.holdersOf(c.File), func(f manifest.File) bool {
				return f.Path == file.Path
			}) {
				continue
			}
			started, renewed := p.facts.Health[file.Name()].Started, slices.Contains(renewal.Certificates, c.File)
			changedSince := !started.IsZero() && p.facts.ReadFile(p.certificatePath(c.File)).Changed.After(started)
			holdsOld = holdsOld || renewed || changedSince && p.asksForRenewal()
			holdsExpired = holdsExpired || renewed && c.Expired(p.facts.Now)
		}
		if !holdsOld {
			continue
		}
		wasPlanned := p.restarts(file.Name())
		step := p.restart(file)
		if step.Repairs = step.Repairs || holdsExpired; !wasPlanned {
			step.Notes = []string{"it is restarted to load the renewed certificates"}
			p.forRenewal = append(p.forRenewal, step)
		}
		if holdsExpired && !wasPlanned && step.Component == manifest.APIServer { // no other pod can be proved before it
			p.steps = slices.Insert(slices.DeleteFunc(p.steps, func(s *model.StepState) bool { return s == step }), 1, step)
		}
	}
	p.steps = append(p.steps, trailing...)
}

// renewing returns the certificates that the run has yet to renew.
func (p *planner) renewing() []string {
	for _, step := range p.steps {
		if step.Action == model.ActionRenewCerts && step.Pending() {
			return step.Certificates
		}
	}
	return nil
}

// renewsFile reports whether a path is that of a certificate that the run renews, or of its key.
func (p *planner) renewsFile(path string) bool {
	if stem, isKey := strings.CutSuffix(path, ".key"); isKey {
		path = stem + ".crt"
	}
	return slices.ContainsFunc(p.renewing(), func(name string) bool {
		return p.certificatePath(name) == path || disk.SameFile(p.certificatePath(name), path)
	})
}

// checkCertificates warns of those that expire soon, and that the run leaves as they are.
func (p *planner) checkCertificates() {
	left := slices.DeleteFunc(slices.Clone(p.facts.Certificates), func(c cluster.Certificate) bool {
		return slices.Contains(p.renewing(), c.File)
	})
	for _, f := range cluster.CertificateFindings(left, p.facts.Now) {
		f.Severity = lint.Warning // lint has refused those that a restarted component needs
		p.findings = append(p.findings, f)
	}
}
