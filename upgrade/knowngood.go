package upgrade

import (
	"context"
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/facts"
	"kubestep/upgrade/model"
)

// keepKnownGood keeps the manifest and the files of each pod that a run has proved. If the run left the cluster
// working, that goes for every other pod that works too.
func (s *Session) keepKnownGood(ctx context.Context, record *model.Record) {
	files, interim, err := model.ReadManifests(s.opts.ManifestsDir)
	if err != nil || record.ID == "" || ctx.Err() != nil {
		return
	}
	node := &facts.Node{Files: files}
	node.ReadPods(ctx, s.node)
	for _, file := range files {
		health := node.Health(file)
		if !health.Current || slices.Contains(interim, file.Name()) || !isProved(record, file) {
			continue
		}
		good := model.KnownGood{Manifest: file, Started: health.Started, Files: map[string][]byte{}}
		changedSince := false
		for _, input := range lint.Inputs(file, s.deps.Host) {
			if content := s.deps.ReadFile(input.OnNode); content.Data != nil {
				good.Files[input.OnNode] = content.Data
				changedSince = changedSince || content.Changed.After(health.Started)
			}
		}
		if changedSince {
			continue
		}
		if err := s.store.KeepKnownGood(good); err != nil {
			s.progress.Noticef("the files with which %s works could not be kept: %v", file.Component(), err)
		}
	}
}

func isProved(record *model.Record, file manifest.File) bool {
	for _, step := range slices.Backward(record.Steps) {
		switch {
		case step.File != file.Name() || !step.Begun():
		case step.Result == model.Done:
			return step.Phase == model.Ended && !record.Unfinished() && model.SameContent(file, step.After)
		default:
			return step.Result == model.RolledBack && !step.Repairs
		}
	}
	return record.Outcome == model.OutcomeDone || record.Outcome == model.OutcomeUndone && len(record.Worked) > 0
}
