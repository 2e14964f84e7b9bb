package planner

import (
	"path/filepath"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// apply puts new content in the file that defines the same pod, or else in one named like its source.
func (p *planner) apply() {
	if p.req.Content == nil && len(p.req.Files) > 0 {
		return
	}
	given := manifest.Parse(p.req.Path, p.req.Content)
	if given.Err != nil {
		p.findings = append(p.findings, errorsOf(given)...)
		return
	}
	for _, file := range slices.Backward(p.facts.Manifests) { // of files that define one pod, the last wins
		if file.PodID() == given.PodID() {
			p.change(manifest.Parse(file.Path, given.Data))
			return
		}
	}
	name := given.Pod.Name + ".yaml"
	if broken, ok := p.facts.Manifests.Named(given.Name()); ok && broken.Pod == nil {
		name = broken.Name()
	}
	taken, exists := p.facts.Manifests.Named(name)
	unusable := strings.HasPrefix(name, ".") || name != filepath.Base(name) || name == model.StandInFile
	if unusable || exists && (taken.Pod != nil || taken.Data == nil) {
		p.findings.Add(lint.Error, model.RuleNotEditable, manifest.Component(given.Pod.Name),
			"pod %q is new to this node, and its manifest cannot be called %s", given.PodID(), name).
			Hint("check the pod's name and namespace")
		return
	}
	p.change(manifest.Parse(filepath.Join(p.opts.ManifestsDir, name), given.Data))
}

// errorsOf says why a file cannot be parsed. Lint would only warn of one that looks like no pod at all.
func errorsOf(file manifest.File) []lint.Finding {
	found := model.Findings(lint.Check([]manifest.File{file}, lint.Options{}))
	if !lint.HasError(found) {
		found.Add(lint.Error, model.RuleNotEditable, "", "%v", file.Err).AtImage(file).
			Hint("a manifest holds one v1 Pod")
	}
	return found
}

// changeNamed plans edit and restart.
func (p *planner) changeNamed(name manifest.Component) {
	file, err := p.facts.Manifests.Locate(name)
	if err != nil {
		p.find(name, lint.Error)
		return
	}
	after := file
	if p.req.Kind == model.KindEdit {
		after = manifest.Parse(file.Path, p.req.Content)
	}
	switch {
	case after.Err != nil:
		p.findings = append(p.findings, errorsOf(after)...)
		if hint := p.facts.KnownGood[file.Name()].ApplyHint(); hint != "" && file.Err != nil {
			p.findings.Add(lint.Info, model.RuleComponentDown, name, "%s cannot be parsed", file.Name()).Hint("%s", hint)
		}
	case p.req.Kind == model.KindRestart:
		p.restart(file)
	case !model.SameContent(file, manifest.File{Data: p.req.Base}):
		p.findings.Add(lint.Error, model.RuleManifestChanged, name,
			"someone else changed %s while it was being edited", file.Name()).
			Hint("edit it again, starting from what it is now")
	case file.Pod != nil && after.PodID() != file.PodID():
		p.findings.Add(lint.Error, model.RuleNotEditable, name,
			"the edit turns pod %s into %s", file.PodID(), after.PodID()).
			Hint("keep the name and namespace; to add another pod, use `kubestep apply`")
	default:
		p.change(after)
	}
}
