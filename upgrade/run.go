package upgrade

import (
	"context"
	"errors"
	"time"

	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
	"kubestep/upgrade/steps"
	"kubestep/upgrade/store"
)

// Run carries out a plan. Closing stop ends the run after the current step, and cancelling ctx abandons
// it at once. Either way the same request resumes it. How the run went is in the record's Outcome.
// An error means that it could not be begun.
func (s *Session) Run(ctx context.Context, plan *Plan, stop <-chan struct{}) (*model.Record, error) {
	if s.opts.DryRun || plan.refused {
		return nil, errors.New("a refused plan or a dry run cannot be run")
	}
	record := plan.planned.Record
	dir := &staticpod.Directory{Path: record.ManifestsDir, FS: s.deps.fs, Expected: plan.manifests}
	pods := &staticpod.Replacer{
		Monitor:         &staticpod.Monitor{Node: s.node, Dir: dir, Progress: s.progress, Timeout: s.opts.Timeout},
		Recorder:        store.Recorder{Store: s.store, Record: record, Progress: s.progress},
		ShutdownTimeout: s.opts.ShutdownTimeout,
	}
	factory := &steps.Factory{
		Record: record, Options: s.opts, NodeName: s.kubelet.NodeName, Progress: s.progress,
		KubeletKubeconfig: s.kubelet.Kubeconfig, PodLogsDir: s.kubelet.PodLogsDir,
		Pods: pods, Node: s.node, API: s.cluster.api, Outside: s.deps.Outside,
	}
	pods.MayStopSooner = factory.MayStopSooner
	deps := engine.Dependencies{
		Options: s.opts, NodeName: s.kubelet.NodeName, Progress: s.progress, Store: s.store, Log: s.log,
		Pods: pods, Steps: factory, Lock: s.cluster, Journal: s.deps.journal, RunHook: s.deps.runHook, Stop: stop,
		LastStage: plan.Stage,
	}
	earlier := s.store.Unfinished()
	if plan.Changes() {
		s.follow(record.ManifestsDir)
		if plan.Resumes == "" {
			if err := factory.ReadBaseline(ctx); err != nil {
				record.Outcome, record.Error = model.OutcomeRefused, err.Error()
				record.Hint = "see `kubestep status`, and run the same command again"
				return record, nil
			}
		}
		engine.Run(ctx, deps, record, plan.planned.RollsBack)
		s.keepKnownGood(ctx, record)
	} else {
		factory.CleanUp(ctx, true)
		defer s.runAfterAPIUp(ctx, deps)
		record.Outcome, record.Started, record.Ended = model.OutcomeDone, time.Now(), time.Now()
	}
	tookOver := plan.Resumes == "" && (record.ID != "" || !plan.Changes())
	if earlier == nil || !tookOver || ctx.Err() != nil {
		return record, nil
	}
	// A later record is enough to show that the earlier run is over.
	if err := engine.Supersede(ctx, deps, earlier); err != nil && record.ID == "" {
		return record, err
	}
	return record, nil
}

// runAfterAPIUp is for a node that was repaired by hand, after a run had taken it out of its load balancer.
func (s *Session) runAfterAPIUp(ctx context.Context, deps engine.Dependencies) {
	if records, _ := s.store.Load(); len(records) > 0 { // the plan has reported those that cannot be read
		engine.RunAfterAPIUp(ctx, deps, records[len(records)-1])
	}
}

// follow has fsnotify and the kubelet's journal wake the run's waits.
func (s *Session) follow(manifestsDir string) {
	journalErr, inotifyErr := s.node.Follow(manifestsDir)
	if journalErr != nil {
		s.progress.Noticef("the kubelet's journal cannot be read, so some failures will show only at the timeout: %v",
			journalErr)
	}
	if inotifyErr != nil {
		s.progress.Noticef("no directory can be watched, so changes are found by polling alone: %v", inotifyErr)
	}
}
