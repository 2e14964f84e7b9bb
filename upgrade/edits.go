package upgrade

import (
	"context"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
)

// checkEdits refuses a step that would cut the cluster off from its own data or clients.
func (s *Session) checkEdits(ctx context.Context, facts *planner.Facts, plan *planner.Plan) (found model.Findings) {
	before, after := editcheck.Node{}, editcheck.Node{}
	for _, component := range manifest.Components() {
		if file, ok := facts.Manifests.Component(component); ok {
			onDisk := func(path string) []byte { return facts.ReadFile(path).Data }
			before[component] = editcheck.NewSide(file, lint.Inputs(file, facts.Host), onDisk)
			after[component] = before[component]
		}
	}
	var edited []*model.StepState
	for _, step := range plan.Unstarted {
		edit, ok := plan.Edits[step]
		if !ok || !step.Component.IsControlPlane() {
			continue
		}
		if !slices.ContainsFunc(edited, func(s *model.StepState) bool { return s.File == step.File }) {
			before[step.Component] = edit.Before
		}
		edited, after[step.Component] = append(edited, step), edit.After
	}

	for _, step := range edited {
		edit := plan.Edits[step]
		check := editcheck.Edit{
			Before: edit.Before, After: edit.After, KnownGood: edit.KnownGood,
			Rollback:          plan.Record.Kind == model.KindRollback,
			SeveralAPIServers: !plan.Record.OnlyAPIServer, EtcdMembers: len(facts.Etcd.Members),
		}
		if step.Component == manifest.APIServer {
			s.askAboutEdit(ctx, &check, facts)
		}
		found = append(found, check.Findings()...)
	}
	if len(edited) > 0 {
		found = append(found, editcheck.LostTrust(before, after)...)
	}
	return found
}

// askAboutEdit asks etcd and the API server what an edit of the latter needs to know, which is most often nothing.
func (s *Session) askAboutEdit(ctx context.Context, edit *editcheck.Edit, facts *planner.Facts) {
	next, err := etcd.External(edit.After.File)
	if editcheck.NeedsStored(edit.Before, edit.After) && err == nil {
		s.progress.Activityf("reading from etcd which keys the objects are encrypted with")
		edit.Stored, edit.StoredErr = s.deps.Etcd.ReadStored(ctx, next, editcheck.EtcdPrefix(edit.After.File))
	}
	if editcheck.NeedsTokenKeys(edit.Before) && facts.Inventory != nil {
		edit.TokenKeys, _ = s.cluster.api.TokenKeys(ctx) // without them, the proof still finds a key that is lost
	}
	if err != nil {
		return
	}
	edit.EtcdAt = func(file manifest.File) (etcd.ID, error) {
		access, err := etcd.External(file)
		if err != nil {
			return 0, err
		}
		members, err := s.deps.Etcd.Inspect(ctx, access)
		return members.ID, err
	}
}
