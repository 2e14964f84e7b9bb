package upgrade

import (
	"path/filepath"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// apply puts new content in the file that defines the same pod, or else in one named like its source.
func (p *planner) apply() {
	given := manifest.Parse(p.req.Path, p.req.Content)
	if given.Err != nil {
		p.findings = append(p.findings, errorsOf(given)...)
		return
	}
	for _, file := range slices.Backward(p.files) { // of files that define one pod, the last wins
		if file.PodID() == given.PodID() {
			p.change(manifest.Parse(file.Path, given.Data))
			return
		}
	}
	name := given.Pod.Name + ".yaml"
	if broken, ok := p.files.named(given.Name()); ok && broken.Pod == nil {
		name = broken.Name()
	}
	taken, exists := p.files.named(name)
	if exists && (taken.Pod != nil || taken.Data == nil) || strings.HasPrefix(name, ".") || name != filepath.Base(name) || name == standInLink {
		p.findings.add(lint.Error, ruleNotEditable, manifest.Component(given.Pod.Name), "pod %q is new to this node, and its manifest cannot be called %s", given.PodID(), name).
			hint("check the pod's name and namespace")
		return
	}
	p.change(manifest.Parse(filepath.Join(p.opts.ManifestsDir, name), given.Data))
}

// errorsOf says why a file does not decode. Lint would only warn of one that looks like no pod at all.
func errorsOf(file manifest.File) []lint.Finding {
	found := findings(lint.Check([]manifest.File{file}, lint.Options{}))
	if !lint.HasError(found) {
		found.add(lint.Error, ruleNotEditable, "", "%v", file.Err).atImage(file).hint("a manifest holds one v1 Pod")
	}
	return found
}

// Locate returns the manifest that edit and restart mean by a name: a component's, a pod's or
// the file's own. It gives the content as it is without the label of an interrupted run.
func (s *Session) Locate(name manifest.Component) (manifest.File, error) {
	files, _, err := readDirectory(s.opts.ManifestsDir)
	if err != nil {
		return manifest.File{}, err
	}
	return files.locate(name)
}

// locate falls back on file names, which are all that a broken manifest has.
func (d directory) locate(name manifest.Component) (manifest.File, error) {
	file, err := manifest.Find(d, name)
	for _, extension := range []string{"", ".yaml", ".yml", ".json"} {
		if named, ok := d.named(string(name) + extension); ok && err != nil {
			return named, nil
		}
	}
	return file, err
}

// changeNamed plans edit and restart.
func (p *planner) changeNamed(name manifest.Component) {
	file, err := p.files.locate(name)
	if err != nil {
		p.find(name, lint.Error)
		return
	}
	after := file
	if p.req.Kind == KindEdit {
		after = manifest.Parse(file.Path, p.req.Content)
	}
	switch {
	case after.Err != nil:
		p.findings = append(p.findings, errorsOf(after)...)
	case p.req.Kind == KindRestart:
		p.restart(file)
	case !sameContent(file.Data, p.req.Base):
		p.findings.add(lint.Error, ruleManifestChanged, name, "someone else changed %s while it was being edited", file.Name()).
			hint("edit it again, starting from what it is now")
	case file.Pod != nil && after.PodID() != file.PodID():
		p.findings.add(lint.Error, ruleNotEditable, name, "the edit turns pod %s into %s", file.PodID(), after.PodID()).
			hint("keep the name and namespace; to add another pod, use `kubestep apply`")
	default:
		p.change(after)
	}
}
