package planner

import (
	"cmp"
	"errors"
	"slices"

	udiff "github.com/aymanbagabas/go-udiff"

	"kubestep/cluster/kubeadm"
	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
	"kubestep/upgrade/model"
)

// rollback plans the opposite of each step of a run that took effect, last first.
func (p *planner) rollback() {
	target := p.rollbackTarget()
	if target == nil {
		return
	}
	p.rolledBack = target
	var changes []kubeadm.Change
	for i, step := range slices.Backward(target.Steps) {
		if !step.Begun() || step.Result == model.RolledBack || step.Result == model.Skipped {
			continue
		}
		switch step.Action {
		case model.ActionKubeadmConfig:
			changes = append(changes, step.Changes...)
		case model.ActionRenewCerts: // renewed certificates do no harm
		case model.ActionEnableDowngrade, model.ActionCancelDowngrade: // those follow from where etcd's members end up
		case model.ActionUnpack, model.ActionStopAll, model.ActionDrain, model.ActionUncordon:
		case model.ActionKubelet:
			p.refuseKubeletRollback(target, step)
			return
		case model.ActionAddon:
			p.changeAddon(kubeadm.Addon(step.Component), step.To, step.From, model.Reversed(step.Files))
		case model.ActionFinish:
			p.findings.Add(lint.Warning, model.RuleRollbackKeeps, model.AboutKubeadm,
				"what kubeadm did in run %s is not undone", target.ID).
				Hint("the kubelet's earlier files are in %s",
					target.KeptPath(step, ""))
		case model.ActionRestore, model.ActionReplaceData, model.ActionStart:
			p.findings.Add(lint.Error, model.RuleRollbackTarget, manifest.Etcd,
				"run %s restored etcd, and the cluster has written to that data since", target.ID).
				Hint("restore another snapshot; the data from before is kept inside etcd's data directory")
			return
		default:
			if !p.undoneAlready(target, i) {
				p.reverse(target, step)
			}
		}
	}
	p.restartPausedAPIServer(target)
	p.undoEtcdDowngrade(target)
	p.restoreConfig(changes)
	if len(p.steps) == 0 && !lint.HasError(p.findings) {
		p.findings.Add(lint.Info, model.RuleRollbackTarget, model.AboutKubestep,
			"run %s (%s) left nothing to undo", target.ID, target.Command).
			Hint("to undo an earlier one, name it; see `kubestep history`")
	}
}

// restartPausedAPIServer is for a run that died after it had undone etcd's step, and before the API server was back.
func (p *planner) restartPausedAPIServer(target *model.Record) {
	last := target.LastBegun()
	if !target.Unfinished() || last == nil || last.Component != manifest.Etcd || p.restarts(last.File) {
		return
	}
	if apiServer, ok := p.manifests.Component(manifest.APIServer); ok && !p.facts.Health[apiServer.Name()].Current {
		p.change(apiServer)
	}
}

// rollbackTarget passes over rollbacks, so that a second one changes nothing.
func (p *planner) rollbackTarget() *model.Record {
	for _, r := range slices.Backward(p.facts.Records) {
		if r.ID == p.req.Run || p.req.Run == "" && r.Kind != model.KindRollback {
			return r
		}
	}
	if p.req.Run == "" {
		p.findings.Add(lint.Error, model.RuleRollbackTarget, model.AboutKubestep,
			"%s holds no run to roll back", p.opts.StateDir).
			Hint("check --state-dir")
	} else {
		p.findings.Add(lint.Error, model.RuleRollbackTarget, model.AboutKubestep, "there is no run %q", p.req.Run).
			Hint("see `kubestep history`")
	}
	return nil
}

// undoneAlready reports whether a file is back at where an earlier step of the run found it.
func (p *planner) undoneAlready(r *model.Record, i int) bool {
	current, _ := p.manifests.Named(r.Steps[i].File)
	return r.Steps[i].From != string(current.Image()) && r.Steps[i].To != string(current.Image()) &&
		slices.ContainsFunc(r.Steps[:i], func(step *model.StepState) bool {
			return step.File == r.Steps[i].File && step.From == string(current.Image())
		})
}

func (p *planner) reverse(r *model.Record, step *model.StepState) {
	current, _ := p.manifests.Named(step.File)
	back, err := revert(current, step.Before, step.After)
	switch {
	case err != nil:
		p.findings.Add(lint.Error, model.RuleRollbackEdits, step.Component,
			"%s has been edited since run %s, and %v:\n%s", step.File, r.ID, err,
			model.Indent(mask.Diff(step.File, step.After.Data, current.Data))).
			Hint("%s", p.wayBack(r, step))
	case back.Data != nil && back.Err != nil:
		p.findings.Add(lint.Error, model.RuleRollbackTarget, step.Component,
			"before run %s, %s could not be parsed: %v", r.ID, step.File, back.Err).
			Hint("%s", p.wayBack(r, step))
	case back.Data != nil && !step.WasUp && !model.SameContent(current, back) && step.Result == model.Done:
		p.findings.Add(lint.Warning, model.RuleRollbackTarget, step.Component,
			"run %s repaired %s, which was down with the manifest that this rollback puts back", r.ID, step.Component)
		fallthrough
	default:
		p.reverseFiles(r, step)
		p.checkRemoval(r, p.change(back))
	}
}

// wayBack says how to do by hand what a rollback cannot. It names only manifests that are known to have worked.
func (p *planner) wayBack(r *model.Record, step *model.StepState) string {
	_, exists := p.manifests.Named(step.File)
	switch worked := step.WasUp && !step.Repairs && step.Before.Pod != nil; {
	case worked && exists:
		return "make the change with `kubestep edit`; the manifest that worked before the run is " + r.BeforePath(step)
	case worked:
		return "put back the manifest that worked before the run:\n  " + shell.Join("kubestep", "apply", r.BeforePath(step))
	}
	return cmp.Or(p.facts.KnownGood[step.File].ApplyHint(),
		"make the change with `kubestep edit` or `kubestep apply`; no manifest of this pod is known to have worked")
}

// checkRemoval asks for consent before a control-plane manifest is deleted.
func (p *planner) checkRemoval(r *model.Record, step *model.StepState) {
	if step.Action == model.ActionRemove && step.Component.IsControlPlane() {
		p.findings.Add(lint.Error, model.RuleComponentRemoval, step.Component,
			"run %s added %s, so rolling it back would delete that file and stop %s on this node",
			r.ID, step.File, step.Component).
			Hint("to undo an earlier run, name it; see `kubestep history`. " +
				"To delete the manifest, pass --allow-component-removal")
	}
}

// revert takes the change from before to after out of current, and keeps every other edit.
func revert(current, before, after manifest.File) (manifest.File, error) {
	errOverlap := errors.New("those edits conflict with the changes of that run")
	switch {
	case model.SameContent(current, after), model.SameContent(current, before):
		return before, nil
	case current.Pod == nil || before.Pod == nil || after.Pod == nil:
		return manifest.File{}, errOverlap
	}
	// The image goes by meaning, so that it is found on a line that has been reformatted.
	if before.Image() != after.Image() {
		if current.Image() != after.Image() && current.Image() != before.Image() {
			return manifest.File{}, errors.New("now names another image")
		}
		var errCurrent, errAfter error
		current, errCurrent = current.WithImage(before.Image())
		after, errAfter = after.WithImage(before.Image())
		if err := errors.Join(errCurrent, errAfter); err != nil {
			return manifest.File{}, err
		}
	}
	base := string(after.Data)
	edits, ok := udiff.Merge(udiff.Lines(base, string(before.Data)), udiff.Lines(base, string(current.Data)))
	text, err := udiff.Apply(base, edits)
	merged := manifest.Parse(before.Path, []byte(text))
	if !ok || err != nil || merged.Err != nil {
		return manifest.File{}, errOverlap
	}
	return merged, nil
}

// restoreConfig undoes changes to kubeadm-config, given last first, where they still stand.
func (p *planner) restoreConfig(made []kubeadm.Change) {
	if len(made) == 0 {
		return
	}
	var undo []kubeadm.Change
	for _, change := range made {
		if i := slices.IndexFunc(undo, func(c kubeadm.Change) bool { return c.Field == change.Field }); i >= 0 {
			undo[i].To = change.From
		} else {
			undo = append(undo, change.Undo())
		}
	}
	if p.inventory != nil && p.inventory.Config != nil {
		undo = slices.DeleteFunc(undo, func(c kubeadm.Change) bool { return p.inventory.Config.Get(c.Field) != c.From })
	}
	p.changeConfig(undo)
}
