package planner

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"kubestep/cluster"
	"kubestep/internal/disk"
	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
)

// An Edit is a step as its pod sees it: the manifest, and the files that it names, on each side.
type Edit struct {
	Before, After editcheck.Side
	// KnownGood is set for a repair, whose Before does not work. Its Pod is nil if no good state is known.
	KnownGood *editcheck.Side
	// HasNewFiles says that the pod gets a file which it has not worked with.
	HasNewFiles bool
	// NoCopyOf lists the files among those for which an undo has nothing to put back.
	NoCopyOf []string
}

func (p *planner) host() fs.FS { return lint.WithFiles(p.facts.Host, p.newFiles) }

// changeFiles plans --file.
func (p *planner) changeFiles() {
	for _, path := range slices.Sorted(maps.Keys(p.req.Files)) {
		p.newFiles[path] = p.req.Files[path]
	}
	// A new file may name another new file, so every name is looked up with all of them in place.
	var named []string
	for _, file := range p.manifests {
		for _, input := range lint.Inputs(file, p.host()) {
			named = append(named, input.OnNode)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(p.req.Files)) {
		found := false
		for _, name := range named {
			if name == path || disk.SameFile(name, path) {
				p.newFiles[name], found = p.req.Files[path], true
			}
		}
		switch {
		case !found:
			p.findings.Add(lint.Error, model.RuleFileNotNamed, model.AboutKubestep, "no static pod names %s", path).
				Hint("%s", p.fileHint(path, named))
		case p.req.Kind == model.KindEdit && !bytes.Equal(p.facts.ReadFile(path).Data, p.req.Base):
			p.findings.Add(lint.Error, model.RuleManifestChanged, model.AboutKubestep,
				"someone else changed %s while it was being edited", path).
				Hint("edit it again, starting from what it is now")
		}
	}
}

func (p *planner) fileHint(path string, named []string) string {
	for _, file := range p.manifests {
		if disk.SameFile(file.Path, path) {
			return "that is a manifest: pass it without --file"
		}
	}
	const typos = 3
	var bases []string
	for _, name := range named {
		bases = append(bases, filepath.Base(name))
	}
	if nearest := lint.Nearest(filepath.Base(path), bases, typos); nearest != "" {
		return "did you mean " + named[slices.Index(bases, nearest)] + "?"
	}
	return "give its path on the node; to add a file, pass the manifest that names it too"
}

// restartForFiles restarts every pod that does not run with the new content of a file that it names.
func (p *planner) restartForFiles() {
	if len(p.newFiles) == 0 {
		return
	}
	for _, file := range p.inOrder() {
		for _, input := range lint.Inputs(file, p.host()) {
			data, given := p.newFiles[input.OnNode]
			if !given {
				continue
			}
			loaded, onDisk := p.loaded(file.Name(), input.OnNode), p.facts.ReadFile(input.OnNode).Data
			if loaded == nil || !bytes.Equal(data, loaded) || !bytes.Equal(data, onDisk) {
				p.restart(file)
			} else if !slices.ContainsFunc(p.steps, func(s *model.StepState) bool { return s.File == file.Name() }) {
				p.change(file)
			}
		}
	}
}

// loaded returns the content with which a pod last worked, or nil if that is not known.
func (p *planner) loaded(name, path string) []byte {
	health, good, onDisk := p.facts.Health[name], p.facts.KnownGood[name], p.facts.ReadFile(path)
	kept := good.Files[path]
	// A key is of no use without its certificate.
	certificate := path
	if stem, isKey := strings.CutSuffix(path, ".key"); isKey {
		certificate = stem + ".crt"
	}
	keptFromThisContainer := kept != nil && good.Started.Equal(health.Started)
	switch {
	case health.Up && !keptFromThisContainer && !onDisk.Changed.After(health.Started):
		return onDisk.Data
	case cluster.IsRenewalOf(onDisk.Data, kept):
		return onDisk.Data // no undo takes a renewal back
	case cluster.HoldsExpiredCertificate(good.Files[certificate], p.facts.Now) && !bytes.Equal(kept, onDisk.Data):
		return nil
	}
	return kept
}

// attachFiles gives each step that starts a pod the files that differ from those with which the pod last worked.
func (p *planner) attachFiles() {
	if p.opts.Offline {
		return
	}
	p.edits = map[*model.StepState]Edit{}
	started := map[string]bool{}
	for _, step := range p.unstarted() {
		if step.StartsPod() {
			p.edits[step] = p.editOf(step, started[step.File])
			started[step.File] = true
		}
	}
}

// editOf sets a step's Files. With startedBefore, an earlier step has already given the pod the files.
func (p *planner) editOf(step *model.StepState, startedBefore bool) Edit {
	next := func(path string) []byte {
		if data, given := p.newFiles[path]; given {
			return data
		}
		return p.facts.ReadFile(path).Data
	}
	previous := func(path string) []byte {
		loaded := p.loaded(step.File, path)
		if startedBefore || loaded == nil && p.renewsFile(path) {
			return next(path)
		}
		return loaded
	}
	// What an API server has reloaded by itself is in effect already, so a restart takes nothing more away.
	inEffect := func(path string) []byte {
		if step.WasUp && slices.Contains(reloadedBy(step.Before), path) && previous(path) != nil && !startedBefore {
			return p.facts.ReadFile(path).Data
		}
		return previous(path)
	}
	before, after := lint.Inputs(step.Before, p.facts.Host), lint.Inputs(step.After, p.host())
	edit := Edit{Before: editcheck.NewSide(step.Before, before, inEffect),
		After: editcheck.NewSide(step.After, after, next)}
	if step.IsRepair() && !step.Restores() {
		good := p.facts.KnownGood[step.File]
		kept := func(path string) []byte { return good.Files[path] }
		edit.KnownGood = new(editcheck.NewSide(good.Manifest, lint.Inputs(good.Manifest, p.facts.Host), kept))
	}

	if step.Restores() {
		return edit // its undo puts only the data back
	}

	seen := map[string]bool{}
	for _, input := range slices.Concat(before, after) {
		path := input.OnNode
		onDisk, change := p.facts.ReadFile(path).Data, model.FileChange{Path: path,
			Before: previous(path), After: next(path)}
		if seen[path] || change.After == nil {
			continue
		}
		seen[path] = true
		wasNamed := slices.ContainsFunc(before, func(in lint.Input) bool { return in.OnNode == path })
		written := !startedBefore && (onDisk == nil || !bytes.Equal(onDisk, change.After))
		if wasNamed && change.Before == nil && step.WasUp {
			edit.NoCopyOf = append(edit.NoCopyOf, path)
		}
		edit.HasNewFiles = edit.HasNewFiles || !wasNamed || change.Before == nil ||
			!bytes.Equal(change.Before, change.After)
		switch {
		case written && (!wasNamed || change.Before == nil):
			change.Before = onDisk
		case written && !bytes.Equal(onDisk, change.Before):
			change.Found = model.Checksum(onDisk)
		case written:
		case wasNamed && change.Before != nil && !bytes.Equal(change.Before, change.After):
			change.InPlace = true
		default:
			continue
		}
		step.Files = append(step.Files, change)
	}
	return edit
}

// reloadedBy returns the paths on the node of the files that a pod reads again whenever they change.
func reloadedBy(file manifest.File) (paths []string) {
	for _, flag := range []string{"authentication-config", "authorization-config",
		"client-ca-file", "requestheader-client-ca-file"} {
		inContainer, _ := file.Flag(flag)
		if path, ok := file.HostPath(inContainer); ok && file.Component() == manifest.APIServer {
			paths = append(paths, path)
		}
	}
	return paths
}

// reverseFiles plans the rollback of the files that a step wrote, or that a restart was for.
func (p *planner) reverseFiles(r *model.Record, step *model.StepState) {
	for i, change := range step.Files {
		if change.Before == nil || change.InPlace && r.Kind == model.KindUpgrade {
			continue
		}
		if current := p.facts.ReadFile(change.Path).Data; current != nil && !change.Expects(current) {
			before, _ := r.FilePaths(step, i)
			p.findings.Add(lint.Error, model.RuleRollbackEdits, step.Component,
				"%s has been edited since run %s", change.Path, r.ID).
				Hint("make the change with\n  %s\nThe file from before the run is %s",
					shell.Join("kubestep", "edit", "--file", change.Path), before)
			continue
		}
		p.newFiles[change.Path] = change.Before
	}
}
