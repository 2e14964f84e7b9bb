package planner

import (
	"path/filepath"
	"slices"
	"strings"

	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// checkManifests lints each manifest as its step will leave it, and then the rest of the directory.
func (p *planner) checkManifests() {
	state := p.facts.Manifests
	var stepped []string
	var inFilesOfStepped []lint.Finding
	for _, step := range p.steps {
		if step.File == "" || step.Result != model.Unchanged && !step.Pending() {
			continue
		}
		state, stepped = state.With(step.After), append(stepped, step.File)
		if step.Begun() {
			continue // finishing or undoing it is safer than leaving it
		}
		opts := lintAt(step.Component, step.Version)
		opts.Host, opts.Now = p.host(), p.facts.Now
		for _, f := range lint.Check(state, opts) {
			inItsFile := filepath.IsAbs(f.File) && f.Component == step.After.Component() && step.StartsPod()
			if inItsFile {
				inFilesOfStepped = append(inFilesOfStepped, f)
			}
			if (f.File == step.File || inItsFile) && !p.renewed(f) {
				p.findings = append(p.findings, f)
			}
		}
	}

	for _, f := range lint.Check(state, lint.Options{Host: p.host(), Now: p.facts.Now}) {
		if slices.Contains(stepped, f.File) || slices.Contains(inFilesOfStepped, f) || p.renewed(f) {
			continue
		}
		// One broken manifest must not stand in the way of repairing another. It does
		// when it may be, or may shadow, a pod that the plan is about.
		file, _ := state.Named(f.File)
		shadows := slices.ContainsFunc(p.steps, func(step *model.StepState) bool {
			return step.Pod != "" && step.Pod == file.PodID() && step.File != f.File
		})
		mayBeOurs := file.Pod == nil && !filepath.IsAbs(f.File) && p.req.Kind == model.KindUpgrade && p.resumed == nil
		if f.Severity == lint.Error && !shadows && !mayBeOurs {
			f.Severity = lint.Warning
		}
		p.findings = append(p.findings, f)
	}
}

// renewed reports whether a finding is about an expired certificate that the plan renews.
func (p *planner) renewed(f lint.Finding) bool {
	return f.Rule == "certificate-expired" && slices.ContainsFunc(p.renewing(), func(name string) bool {
		return strings.Contains(f.Message, "/"+filepath.Base(name)+" ")
	})
}
