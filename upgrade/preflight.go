package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
	"kubestep/upgrade/steps"
)

// preflight makes the checks that have to ask something about the plan, all at once, and then the rehearsal.
// It adds to the earlier findings.
func (s *Session) preflight(
	ctx context.Context, facts *planner.Facts, plan *planner.Plan, earlier model.Findings,
) (model.Findings, Rehearsal) {
	if !plan.Record.HasStep((*model.StepState).Pending) {
		return earlier, Rehearsal{}
	}
	var ofCluster, ofNode, ofEdits model.Findings
	var checking sync.WaitGroup
	checking.Go(func() { ofCluster = s.checkCluster(ctx, facts, plan) })
	checking.Go(func() {
		ofNode = slices.Concat(s.checkDiskSpace(facts, plan), s.checkEtcdData(facts, plan))
	})
	checking.Go(func() { ofEdits = s.checkEdits(ctx, facts, plan) })
	ofImages, hasImages := s.stageImages(ctx, plan, earlier)
	checking.Wait()
	found := slices.Concat(earlier, ofImages, ofCluster, ofNode, ofEdits)
	if !hasImages {
		return append(found, missingCopies(plan, nil, false)...), Rehearsal{}
	}
	return s.rehearse(ctx, facts, plan, found)
}

func (s *Session) checkCluster(ctx context.Context, facts *planner.Facts, plan *planner.Plan) model.Findings {
	if plan.Inventory == nil || len(plan.Unstarted) == 0 || s.cluster.onWorker {
		return nil
	}
	var from, to manifest.Version
	for _, step := range plan.Unstarted {
		if step.Component == manifest.APIServer && (step.From != step.To || step.Minors() != 0) && !step.Restores() {
			from, to = plan.APIServerVersion, step.Version
			if step.After.Emulates() {
				from = to // no API is removed until the commit
			}
		}
	}
	found := s.cluster.api.Check(ctx, plan.Inventory, facts.NodeName, from, to)
	stopsWorkingAPI := func(step *model.StepState) bool { return step.InterruptsAPI() && !step.IsRepair() }
	onlyRepairs := plan.BeginsWithRepair && !slices.ContainsFunc(plan.Unstarted, stopsWorkingAPI)
	for i := range found {
		// Two nodes that are both down must not each wait for the other.
		if found[i].Severity == lint.Error && onlyRepairs {
			found[i].Severity = lint.Warning
		}
	}
	if slices.ContainsFunc(plan.Unstarted, (*model.StepState).StopsPod) {
		found = append(found, cluster.SSHOverVIP(facts.Manifests, s.deps.sshConnection)...)
	}
	return found
}

// checkEtcdData refuses a plan after which etcd would lack writes that it has acknowledged.
func (s *Session) checkEtcdData(facts *planner.Facts, plan *planner.Plan) (found model.Findings) {
	local, _ := facts.Etcd.Local()
	for _, step := range plan.Unstarted {
		if step.Component != manifest.Etcd || !step.StartsPod() || step.Restores() {
			continue
		}
		found = append(found, s.deps.Etcd.Data.Check(step.Before, step.After, local)...)
		if _, err := etcd.Local(step.Before); err != nil || !step.WasUp && model.MovesEtcdData(step) {
			found = append(found, s.deps.Etcd.Data.CheckIsLatest(step.After, etcdManifestsIn(facts.Records))...)
		}
	}
	if record := plan.Record; plan.RollsBack &&
		steps.RestoredDataHasWrites(s.deps.Etcd, record, cmp.Or(record.StepFor(model.ActionStart), record.LastBegun())) {
		if record.Restore != nil { // it must be possible to end the run, whatever has become of the other members
			found.Add(lint.Warning, model.RuleRollbackKeeps, manifest.Etcd,
				"the cluster has written to the data that run %s restored, so that data stays; "+
					"this only puts the manifests back and ends the run", record.ID)
			return found
		}
		found.Add(lint.Error, model.RuleRollbackTarget, manifest.Etcd,
			"the cluster has written to the data that run %s restored, "+
				"and undoing the restore would lose those writes", record.ID).
			Hint("finish the run with\n  %s", record.Command)
	}
	return found
}

func etcdManifestsIn(records []*model.Record) []manifest.File {
	var files []manifest.File
	for _, record := range records {
		for _, step := range record.Steps {
			if step.Component == manifest.Etcd {
				files = append(files, step.Before, step.After)
			}
		}
	}
	return files
}

// checkDiskSpace adds up what the run will write to each file system.
func (s *Session) checkDiskSpace(facts *planner.Facts, plan *planner.Plan) (found model.Findings) {
	const spare = 4 << 20 // for the record, which is rewritten at every step
	type need struct {
		path  string
		bytes int64
	}
	needs := []need{{s.opts.ManifestsDir, spare / 4}, {s.opts.StateDir, spare}}
	for _, step := range plan.Unstarted {
		needs[1].bytes += int64(len(step.Before.Data) + len(step.After.Data))
		for _, file := range step.Files {
			needs[1].bytes += int64(len(file.Before) + len(file.After))
			if step.Action != model.ActionAddon {
				needs = append(needs, need{filepath.Dir(file.Path), int64(len(file.Before) + len(file.After))})
			}
		}
		if k := step.Kubelet; k.Path != "" {
			needs[1].bytes += k.Old.Size + k.New.Size
			needs = append(needs, need{filepath.Dir(k.Path), k.Old.Size + k.New.Size})
		}
		if step.TakeSnapshot {
			needs[1].bytes += facts.Etcd.DBSize()
		}
		if access, err := etcd.Local(step.After); err == nil && step.Component == manifest.Etcd && step.Restores() &&
			(step.Stage == "" || plan.Record.NextStage() == model.StagePrepare) {
			const newLog = 128 << 20
			needs = append(needs, need{access.Member.DataDir, facts.Snapshot.Size + newLog})
		}
	}
	taken := map[uint64]uint64{}
	for _, n := range needs {
		space, err := disk.SpaceAt(n.path)
		taken[space.Device] += uint64(n.bytes)
		switch {
		case err != nil:
			found.Add(lint.Error, model.RuleDiskSpace, model.AboutKubestep,
				"the free space cannot be measured: %v", err).Hint("check --manifests-dir and --state-dir")
		case space.ReadOnly:
			found.Add(lint.Error, model.RuleDiskSpace, model.AboutKubestep, "%s is on a read-only file system", n.path).
				Hint("mount it for writing")
		case space.Free < taken[space.Device]:
			found.Add(lint.Error, model.RuleDiskSpace, model.AboutKubestep,
				"%s has %s free, and the run needs %s", n.path, mebibytes(space.Free), mebibytes(taken[space.Device])).
				Hint("free some space, or name another disk with --state-dir")
		}
	}
	return found
}

func mebibytes(n uint64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
