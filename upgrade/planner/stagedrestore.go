package planner

import (
	"cmp"
	"fmt"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// restoreInStages plans every stage of a restore. The engine stops after the one that the request names.
func (p *planner) restoreInStages(member manifest.File, target etcd.Target) {
	request := p.req.Restore
	wanted := etcd.RestoreRequest{
		ID: request.ID, Random: p.facts.Random, Members: request.Members, Options: fmt.Sprint(request.WithManifests),
	}
	if request.Stage == "" {
		// Without stages the cluster has one member, whatever the snapshot was taken from.
		wanted = etcd.RestoreRequest{
			Random: p.facts.Random, Members: []etcd.Member{{Name: target.Member.Name, PeerURLs: target.Member.PeerURLs}},
		}
	}
	restore, found := etcd.PlanClusterRestore(p.facts.Snapshot, target, wanted)
	p.findings = append(p.findings, found...)
	p.staged = &model.StagedRestore{ClusterRestore: restore, Member: target.Member.Name, Settings: p.restoreSettings()}

	add := func(action model.Action, stage model.Stage, notes ...string) *model.StepState {
		step := p.addStep(action, "", "")
		step.Stage, step.Notes = stage, notes
		return step
	}
	add(model.ActionUnpack, model.StagePrepare, "the snapshot is unpacked inside etcd's data directory; nothing stops").Source = p.req.Path
	add(model.ActionStopAll, model.StageStop,
		fmt.Sprintf("the control plane's manifests are hidden from the kubelet, such as %s as %s", member.Name(), model.HiddenName(member.Name())),
		"this node's control plane stays down until the restore is finished or rolled back")
	add(model.ActionReplaceData, model.StageReplace,
		"the present data is kept inside etcd's data directory, and etcd is started on the snapshot's")
	for _, component := range manifest.Components() {
		file, ok := p.manifests.Component(component)
		if component == manifest.Etcd {
			file = member
		} else if ok && request.WithManifests {
			file = p.atSnapshot(file)
		}
		if ok {
			step := p.change(file)
			step.Action, step.Result, step.Stage, step.Notes = model.ActionStart, model.Planned, model.StageStart, nil
		}
	}
	p.checkKubeletsAfterRestore()
}

// restoreSettings stands for everything in the request that shapes the plan, other than the ID.
func (p *planner) restoreSettings() string {
	request := p.req.Restore
	return model.Checksum(fmt.Append(nil, p.req.Etcd, request.WithManifests, etcd.InitialCluster(request.Members)))
}

// beginsRestore reports whether a request may begin a restore in stages, and otherwise says why not.
func (p *planner) beginsRestore() bool {
	request := p.req.Restore
	for _, r := range slices.Backward(p.facts.Records) {
		isLast := r == p.facts.Records[len(p.facts.Records)-1]
		switch continues := isLast && model.StagePrepare.Before(request.Stage) && request.Stage != "" && r.Request == p.req.Identity(); {
		case r.Restore == nil || r.Restore.ID != request.ID && (!continues || request.ID != etcd.RestoreID{}):
			continue
		case r.Outcome == model.OutcomeDone:
			p.staged = r.Restore
			p.findings.Add(lint.Info, model.RuleRestoreStage, manifest.Etcd, "run %s has already finished this restore here", r.ID)
		case r.StepFor(model.ActionReplaceData).Begun():
			p.findings.Add(lint.Error, model.RuleRestoreStage, manifest.Etcd,
				"run %s has already replaced the data for this restore, and has ended as %s", r.ID, r.Outcome).
				Hint("see `kubestep doctor`; to restore again, begin on every node with a new ID")
		default:
			continue
		}
		return false
	}
	for _, r := range p.facts.Records {
		if request.Stage == model.StagePrepare && request.ID == (etcd.RestoreID{}) && r.Restore != nil && p.facts.SnapshotErr == nil &&
			r.Restore.IsOf(p.facts.Snapshot) && r.StepFor(model.ActionReplaceData).Result == model.Done {
			p.findings.Add(lint.Error, model.RuleRestoreRepeated, manifest.Etcd,
				"run %s has already restored this snapshot here, and restoring it again would lose every write since", r.ID).
				Hint("`kubestep status` shows whether the cluster works; to restore it again, pass --skip-check %s",
					model.RuleRestoreRepeated)
		}
	}
	if request.Stage != "" && request.Stage != model.StagePrepare {
		p.findings.Add(lint.Error, model.RuleRestoreStage, manifest.Etcd,
			"this node has not prepared a restore of %s", p.req.Path).Hint("first run the same command with --stage prepare")
		return false
	}
	return true
}

// checkStage refuses a stage of the resumed restore that does not follow from the earlier ones.
func (p *planner) checkStage(modified []string) {
	request, restore := p.req.Restore, p.resumed.Restore
	refuse := func(format string, args ...any) model.FindingBuilder {
		return p.findings.Add(lint.Error, model.RuleRestoreStage, manifest.Etcd, format, args...)
	}
	const beginAgain = "undo it with `kubestep rollback`, and prepare it again"
	switch next := p.resumed.NextStage(); {
	case request.ID != etcd.RestoreID{} && request.ID != restore.ID:
		refuse("run %s has prepared another restore here, %s", p.resumed.ID, restore.ID).Hint(beginAgain)
	case p.facts.SnapshotErr == nil && !restore.IsOf(p.facts.Snapshot):
		refuse("run %s has prepared the restore of another snapshot than the one that is now at %s", p.resumed.ID, p.req.Path).
			Hint("put the earlier file back; or " + beginAgain)
	case request.Stage == model.StagePrepare && p.restoreSettings() != restore.Settings:
		refuse("run %s has prepared this restore with other options", p.resumed.ID).Hint(beginAgain)
	case len(modified) > 0:
		refuse("%s has been changed or put back since run %s prepared the restore", modified[0], p.resumed.ID).
			Hint("move that file out of the manifests directory, or undo the change; or " + beginAgain)
	case request.Stage == "":
	case next.Before(request.Stage):
		refuse("the stage %s has not ended on this node", next).Hint("first run the same command with --stage %s", next)
	case request.Stage == model.StageStop && !p.resumed.StepFor(model.ActionStopAll).Begun():
		p.findings = append(p.findings, restore.CheckPrepared(restore.Member, request.Prepared)...)
	}
}

// versionChangesSinceSnapshot returns the steps that have changed the version of a manifest since then, latest first.
func (p *planner) versionChangesSinceSnapshot(name string) (steps []*model.StepState) {
	for _, r := range slices.Backward(p.facts.Records) {
		for _, step := range slices.Backward(r.Steps) {
			tookEffect := step.Result == model.Done || step.Wrote && step.Result != model.RolledBack
			isLater := cmp.Or(step.Ended, step.Since, r.Started).After(p.facts.Snapshot.Taken)
			if step.File == name && tookEffect && isLater && step.Before.Pod != nil && (step.From != step.To || step.Minors() != 0) {
				steps = append(steps, step)
			}
		}
	}
	return steps
}

// atSnapshot takes those changes out of a manifest, and keeps every other edit if it can.
func (p *planner) atSnapshot(file manifest.File) manifest.File {
	steps := p.versionChangesSinceSnapshot(file.Name())
	for _, step := range steps {
		var err error
		if file, err = revert(file, step.Before, step.After); err != nil {
			p.findings.Add(lint.Warning, model.RuleRestoreKeeps, step.Component,
				"%s has been edited since the snapshot, and %v; so it is put back whole, without those edits", step.File, err).
				Hint("the diff shows what is dropped, and the run keeps the present file")
			return steps[len(steps)-1].Before
		}
	}
	return file
}

// checkVersionsOfSnapshot compares the version that the restored kubeadm-config will have with that of the manifests.
func (p *planner) checkVersionsOfSnapshot() {
	apiServer, _ := p.manifests.Component(manifest.APIServer)
	recorded, acting := p.facts.Snapshot.KubernetesVersion, apiServer.Version().ActingAs(apiServer.EmulatedVersion())
	switch {
	case recorded.IsZero() || acting.IsZero() || acting.MinorsAfter(recorded) == 0:
	case acting.MinorsAfter(recorded) < 0:
		p.findings.Add(lint.Error, model.RuleRestoreKeeps, manifest.APIServer,
			"the snapshot is from Kubernetes %s, and an API server that behaves as %s may be unable to read it",
			recorded.Series(), acting.Series()).
			Hint("use an earlier snapshot, or first upgrade to %s; to accept the risk, pass --skip-check %s",
				recorded.Series(), model.RuleRestoreKeeps)
	case !p.req.Restore.WithManifests:
		p.findings.Add(lint.Warning, model.RuleRestoreKeeps, manifest.APIServer,
			"the snapshot is from Kubernetes %s, and the control plane stays at %s", recorded.Series(), acting.Series()).
			Hint("to take the manifests back too, pass --with-manifests")
	default:
		p.findings.Add(lint.Error, model.RuleRestoreKeeps, manifest.APIServer,
			"the snapshot is from Kubernetes %s, but this node's history has no manifests that take it back there from %s",
			recorded.Series(), acting.Series()).
			Hint("restore without --with-manifests, or accept this with --skip-check %s", model.RuleRestoreKeeps)
	}
}

// checkKubeletsAfterRestore is the one rule of the skew policy that a restore of every node can break.
func (p *planner) checkKubeletsAfterRestore() {
	apiServer, _ := p.manifests.Component(manifest.APIServer)
	back := skew.Move{Node: p.facts.NodeName, Component: manifest.APIServer, To: apiServer.Version(), Emulated: new(apiServer.EmulatedVersion())}
	for _, violation := range p.skewCluster().Walk(back) {
		if len(violation.Others) > 0 && violation.Others[0].Component == skew.Kubelet {
			p.findings = append(p.findings, violation.Finding)
		}
	}
}
