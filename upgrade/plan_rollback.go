package upgrade

import (
	"errors"
	"slices"

	udiff "github.com/aymanbagabas/go-udiff"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// rollback plans the opposite of each step of a run that took effect, last first.
func (p *planner) rollback() {
	target := p.rollbackTarget()
	if target == nil {
		return
	}
	var changes []kubeadm.Change
	for i, t := range slices.Backward(target.Tasks) {
		if t.Phase == notBegun || t.Result == RolledBack || t.Result == Skipped {
			continue
		}
		switch t.Action {
		case ActionKubeadmConfig:
			changes = append(changes, t.Changes...)
		case ActionFinish, ActionRenewCerts:
			p.findings.add(lint.Warning, ruleRollbackKeeps, aboutKubeadm, "what kubeadm did in run %s (%s) is not undone", target.ID, t.Action).
				hint("renewed certificates do no harm; check the add-ons' versions with `kubestep status`")
		case ActionRestore:
			p.findings.add(lint.Error, ruleRollbackTarget, manifest.Etcd, "run %s restored etcd, and the cluster has since moved on from that data", target.ID).
				hint("restore another snapshot; the data from before is kept inside etcd's data directory")
			return
		default:
			if !p.undoneAlready(target, i) {
				p.reverse(target, t)
			}
		}
	}
	p.restoreConfig(changes)
	if len(p.tasks) == 0 {
		p.findings.add(lint.Info, ruleRollbackTarget, aboutKubestep, "run %s (%s) left nothing to undo", target.ID, target.Command).
			hint("to undo an earlier one, name it; see `kubestep history`")
	}
}

// rollbackTarget passes over rollbacks, so that a second one changes nothing.
func (p *planner) rollbackTarget() *record {
	for _, r := range slices.Backward(p.records) {
		if r.ID == p.req.Run || p.req.Run == "" && r.Kind != KindRollback {
			return r
		}
	}
	if p.req.Run == "" {
		p.findings.add(lint.Error, ruleRollbackTarget, aboutKubestep, "%s holds no run to roll back", p.opts.StateDir).hint("check --state-dir")
	} else {
		p.findings.add(lint.Error, ruleRollbackTarget, aboutKubestep, "there is no run %q", p.req.Run).hint("see `kubestep history`")
	}
	return nil
}

// undoneAlready reports whether a file is back at where an earlier step of the run found it.
func (p *planner) undoneAlready(r *record, i int) bool {
	current, _ := p.state.named(r.Tasks[i].File)
	return r.Tasks[i].From != string(current.Image()) && r.Tasks[i].To != string(current.Image()) &&
		slices.ContainsFunc(r.Tasks[:i], func(t *task) bool { return t.File == r.Tasks[i].File && t.From == string(current.Image()) })
}

func (p *planner) reverse(r *record, t *task) {
	current, _ := p.state.named(t.File)
	back, err := revert(current, t.before(p.opts.ManifestsDir), t.after(p.opts.ManifestsDir))
	switch {
	case err != nil:
		p.findings.add(lint.Error, ruleRollbackEdits, t.Component, "%s has been edited since run %s, and %v:\n%s", t.File, r.ID, err,
			indent(manifest.Diff(t.File, t.After, current.Data))).
			hint("make the change with `kubestep edit`; the manifest from before the run is %s", r.backupPath(t, "before"))
	case back.Data != nil && back.Err != nil:
		p.findings.add(lint.Error, ruleRollbackTarget, t.Component, "before run %s, %s did not decode: %v", r.ID, t.File, back.Err).
			hint("make the change with `kubestep edit`")
	default:
		p.change(back)
	}
}

// revert takes the change from before to after out of current, and keeps every other edit.
func revert(current, before, after manifest.File) (manifest.File, error) {
	errOverlap := errors.New("the edits cannot be kept apart from the run's own")
	switch {
	case sameContent(current.Data, after.Data), sameContent(current.Data, before.Data):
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
