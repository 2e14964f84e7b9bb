package upgrade

import (
	"slices"

	"kubestep/manifest/lint"
)

// checkManifests lints each manifest as its step will leave it, and then the rest of the directory.
func (p *planner) checkManifests() {
	state := p.files
	var stepped []string
	for _, t := range p.tasks {
		if t.File == "" || t.Result != Unchanged && !t.pending() {
			continue
		}
		state, stepped = state.with(t.after(p.opts.ManifestsDir)), append(stepped, t.File)
		if t.Phase != notBegun {
			continue // finishing or undoing it is safer than leaving it
		}
		opts := lintAt(t.Component, t.Version)
		opts.Host, opts.Now = p.host, p.now
		for _, f := range lint.Check(state, opts) {
			if f.File == t.File && !p.renewed(f) {
				p.findings = append(p.findings, f)
			}
		}
	}

	for _, f := range lint.Check(state, lint.Options{Host: p.host, Now: p.now}) {
		if slices.Contains(stepped, f.File) || p.renewed(f) {
			continue
		}
		// One broken manifest must not stand in the way of repairing another. It does
		// when it may be, or may shadow, a pod that the plan is about.
		file, _ := state.named(f.File)
		shadows := slices.ContainsFunc(p.tasks, func(t *task) bool { return t.Pod != "" && t.Pod == file.PodID() && t.File != f.File })
		if mayBeOurs := file.Pod == nil && p.req.Kind == KindUpgrade && p.resumed == nil; f.Severity == lint.Error && !shadows && !mayBeOurs {
			f.Severity = lint.Warning
		}
		p.findings = append(p.findings, f)
	}
}

// renewed reports whether a finding is about an expired certificate that the plan renews.
func (p *planner) renewed(f lint.Finding) bool {
	return f.Rule == "certificate-expired" && p.renews()
}

func (p *planner) renews() bool {
	return slices.ContainsFunc(p.ahead(), func(t *task) bool { return t.Action == ActionRenewCerts })
}
