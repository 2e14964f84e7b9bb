package planner

import (
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// Resumes reports whether a request would resume an unfinished run, which may be nil.
func Resumes(last *model.Record, req model.Request, files model.Manifests) bool {
	return last != nil && last.Request == req.Identity() && len(modifiedOutsideRun(last, files)) == 0
}

// resume continues an unfinished run if the request is the one that began it. It reports whether planning is over.
func (p *planner) resume() bool {
	last := model.Unfinished(p.facts.Records)
	if last == nil || !last.Begun() && last.Request != p.req.Identity() {
		return false
	}
	sameRequest := last.Request == p.req.Identity()
	rollsBack := p.req.Kind == model.KindRollback &&
		(p.req.Run == "" && last.Kind != model.KindRollback || p.req.Run == last.ID)
	modified := append(modifiedOutsideRun(last, p.facts.Manifests), p.modifiedFiles(last)...)
	// Only its own run can bring etcd back in the middle of a restore, so edits of other manifests must not end that.
	restoring := last.HasStep(func(s *model.StepState) bool {
		return s.Action == model.ActionRestore && s.InProgress() && !slices.Contains(modified, s.File)
	}) || last.HidesManifests() || last.Restore != nil && (last.UndoCause != "" || !last.StepFor(model.ActionStopAll).Begun())
	switch {
	case len(modified) > 0 && !restoring:
		p.findings.Add(lint.Warning, model.RuleRunUnfinished, model.AboutKubestep,
			"run %s is unfinished, but %s has changed since, so this plan starts from what is on disk",
			last.ID, modified[0])
		return false
	case sameRequest, rollsBack && (restoring || last.Kind == model.KindKubelet):
		p.resumed, p.rollsBack = last.Clone(), !sameRequest
		p.steps = p.resumed.Steps
		if last.Restore != nil {
			if !p.undoing() {
				p.checkStage(modified)
			}
			return true
		}
		p.skipModified(modified)
		p.renewSharedSnapshots()
		for _, step := range p.unstarted() {
			for _, change := range step.Files {
				if step.StartsPod() && !change.InPlace {
					p.newFiles[change.Path] = change.After
				}
			}
		}
		return true
	case restoring && last.Restore != nil:
		p.findings.Add(lint.Error, model.RuleNodeUnusable, model.AboutKubestep,
			"run %s is restoring etcd in stages, and the next is %s", last.ID, last.NextStage()).
			Hint("undo it with `kubestep rollback`, or go on with `kubestep etcd restore FILE --stage %s`; it was last run as\n  %s",
				last.NextStage(), last.Command)
		return true
	case restoring:
		p.findings.Add(lint.Error, model.RuleNodeUnusable, model.AboutKubestep,
			"run %s is in the middle of restoring etcd, whose manifest may be hidden as %s",
			last.ID, model.HiddenName(last.LastBegun().File)).
			Hint(unfinishedHint, last.Command)
		return true
	case !rollsBack:
		p.supersedes = last
	}
	return false
}

const unfinishedHint = "undo it with `kubestep rollback`, or finish it with\n  %s"

// checkSuperseded refuses to leave another run unfinished, unless the plan only repairs pods that are down.
// That run may be waiting for one of them, and could otherwise never end.
func (p *planner) checkSuperseded() {
	last := p.supersedes
	if last == nil {
		return
	}
	aboutOnePod := slices.Contains([]model.Kind{model.KindApply, model.KindEdit, model.KindRestart}, p.req.Kind)
	if p.staged != nil || aboutOnePod && !last.InProgress() && len(p.steps) > 0 && p.steps[0].IsRepair() {
		p.findings.Add(lint.Warning, model.RuleRunUnfinished, model.AboutKubestep,
			"run %s is unfinished, and this repair ends it without its remaining steps", last.ID).
			Hint("afterwards, `kubestep history %s` shows which steps those were", last.ID)
		return
	}
	p.findings.Add(lint.Error, model.RuleRunUnfinished, model.AboutKubestep,
		"run %s by %s is unfinished", last.ID, last.Who).
		Hint(unfinishedHint, last.Command)
}

// skipModified leaves out the steps that would overwrite someone's edit.
func (p *planner) skipModified(modified []string) {
	for _, step := range p.steps {
		if slices.Contains(modified, step.File) && step.Result == model.Planned {
			step.Result = model.Skipped
			p.findings.Add(lint.Warning, model.RuleRunUnfinished, step.Component,
				"%s has changed since run %s began, so its step is skipped", step.File, p.resumed.ID).
				Hint("afterwards, run `kubestep restart %s`", step.Component)
		}
	}
}

// renewSharedSnapshots gives an API server's minor a snapshot of its own. It was to share
// that of etcd's step, which now lacks the writes made while the run was interrupted.
func (p *planner) renewSharedSnapshots() {
	taken := false
	for _, step := range p.steps {
		crossesMinor := step.Component == manifest.APIServer && step.Action == model.ActionSwap && step.ChangesMinor()
		if taken && crossesMinor && step.Pending() && !step.TakeSnapshot {
			step.TakeSnapshot, step.Notes = true, append([]string{snapshotNote}, step.Notes...)
		}
		taken = taken || step.Snapshot != "" && step.Wrote
	}
}

// modifiedFiles names the other files that an unfinished run has yet to write, and that someone has changed since.
func (p *planner) modifiedFiles(r *model.Record) (paths []string) {
	for _, step := range r.Steps {
		for _, change := range step.Files {
			if step.Pending() && step.StartsPod() && !change.InPlace &&
				!change.Expects(p.facts.ReadFile(change.Path).Data) {
				paths = append(paths, change.Path)
			}
		}
	}
	return paths
}

// modifiedOutsideRun names the manifests that are not as an unfinished run can have left them.
func modifiedOutsideRun(r *model.Record, files model.Manifests) []string {
	possible := map[string][]manifest.File{}
	for _, step := range r.Steps {
		switch {
		case step.File == "" || step.Result == model.Skipped:
		case step.InProgress() && step.Action == model.ActionRestore,
			step.Action == model.ActionStart && r.StepFor(model.ActionStopAll).Begun():
			possible[step.File] = []manifest.File{step.Before, step.After, {}} // it is hidden for a while
		case step.InProgress(), step.Result == model.Failed:
			possible[step.File] = []manifest.File{step.Before, step.After}
		case step.Result == model.Done:
			possible[step.File] = []manifest.File{step.After}
		case step.Result == model.RolledBack || possible[step.File] == nil:
			possible[step.File] = []manifest.File{step.Before}
		}
	}
	var modified []string
	for name, contents := range possible {
		file, _ := files.Named(name)
		if !slices.ContainsFunc(contents, func(content manifest.File) bool { return model.SameContent(content, file) }) {
			modified = append(modified, name)
		}
	}
	slices.Sort(modified)
	return modified
}
