package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/watch"
)

// A runner carries out one record. docs/architecture.md argues the order of its writes.
type runner struct {
	*Session
	*record
	stop <-chan struct{}

	// files is what the manifests directory must hold, interim labels aside.
	files directory
	// seen is the latest observation, which was asked for at asked.
	seen   watch.Observation
	asked  time.Time
	guards []*guard
	// unsettled says that a pod has changed since everything last held.
	unsettled bool
	// stuck says that the kubelet was found waiting for its first sync.
	stuck        bool
	clusterProof *attempt
	// hookFailed is the step whose --after-step is left for the next command to try again.
	hookFailed *task
	// unsteer is set while a stand-in takes the API server's connections.
	unsteer func()
}

// Run carries out a plan. Closing stop ends the run after the current step;
// cancelling ctx abandons it at once. Either way the same request picks it up again.
// How the run went is in its Outcome; an error means that it could not be begun.
func (s *Session) Run(ctx context.Context, plan *Plan, stop <-chan struct{}) (Run, error) {
	if s.opts.DryRun || plan.refused {
		return Run{}, errors.New("a refused plan or a dry run cannot be run")
	}
	r := &runner{Session: s, record: plan.record, stop: stop, files: plan.files}
	if !plan.Changes() {
		return r.doNothing(ctx)
	}
	err := r.begin(ctx)
	switch {
	case err != nil:
	case plan.abort:
		err = r.fail(ctx, &failure{reason: "it was rolled back", asked: true})
	case slices.ContainsFunc(r.Tasks, (*task).goingBack):
		err = r.undoMarked(ctx, &failure{reason: r.Cause})
	default:
		if err = r.forward(ctx); err != nil {
			err = r.fail(ctx, err)
		}
	}
	r.conclude(ctx, err)
	return r.run(), nil
}

// begin makes the run durable, tells the other nodes, and starts to watch.
func (r *runner) begin(ctx context.Context) error {
	if r.ID == "" {
		if err := r.checkDirectory(); err != nil {
			return err
		}
		r.Started = time.Now()
		if err := r.history.create(r.record); err != nil {
			r.ID = "" // the next run prunes what there is of it
			return &halt{err: fmt.Errorf("the manifests could not be backed up: %w", err), hint: "check --state-dir"}
		}
	}
	if r.lease != nil {
		if err := r.lease.Mark(ctx, r.ID); err != nil && !slices.ContainsFunc(r.Tasks, (*task).inFlight) {
			return &halt{err: err}
		}
	}
	r.logRun("began")
	journalErr, inotifyErr := r.node.Follow(r.ManifestsDir)
	if journalErr != nil {
		r.events.noticef("the kubelet's journal cannot be read, so some failures will show only at the timeout: %v", journalErr)
	}
	if inotifyErr != nil {
		r.events.noticef("no directory can be watched, so changes are found by polling alone: %v", inotifyErr)
	}
	return r.postGuards(ctx)
}

// forward is the runbook.
func (r *runner) forward(ctx context.Context) error {
	for _, t := range r.Tasks {
		if t.pending() {
			if err := r.step(ctx, t); err != nil {
				return err
			}
		}
		if err := r.afterHook(ctx, t); err != nil {
			return err
		}
	}
	return r.settle(ctx)
}

func (r *runner) step(ctx context.Context, t *task) error {
	if t.Phase == notBegun {
		if err := r.mayBegin(ctx, t); err != nil {
			return err
		}
	}
	r.announce(t)
	if t.Phase == notBegun {
		if err := r.prepare(ctx, t); err != nil {
			t.Started = time.Time{}
			return err
		}
	}
	r.relieveGuards(t)
	err := r.perform(ctx, t)
	if f, ok := errors.AsType[*failure](err); err != nil && (!ok || !f.stepHolds) {
		return err
	}
	r.end(t, Done)
	r.unsettled = r.unsettled || t.restartsPod()
	if saveErr := r.save(); saveErr != nil && !slices.ContainsFunc(r.Tasks, (*task).inFlight) {
		return &halt{err: saveErr}
	}
	if err != nil {
		return err
	}
	return r.renewGuards(ctx)
}

// mayBegin looks at everything that could have changed since the plan, or since the previous step.
func (r *runner) mayBegin(ctx context.Context, t *task) error {
	if t.File == "" {
		// What kubeadm does and records cannot be undone with the pods, so they must hold first.
		if err := r.settle(ctx); err != nil {
			return err
		}
	}
	if err := r.checkDirectory(); err != nil {
		return err
	}
	if err := r.checkGuards(ctx, t); err != nil {
		return err
	}
	if err := r.holdCluster(ctx, t); err != nil {
		return err
	}
	if r.stopped() {
		return errStopped
	}
	return r.recheckEtcd(ctx, t)
}

// prepare does the part of a step that there is no need to undo.
func (r *runner) prepare(ctx context.Context, t *task) error {
	if t.restartsPod() {
		// The kubelet's garbage collection takes images that have never been used first.
		for _, image := range imagesOf(t.after(r.ManifestsDir)) {
			if _, err := r.stage(ctx, image, !slices.Contains(r.opts.Skip, ruleImagePull)); err != nil {
				return &halt{err: fmt.Errorf("%s is no longer on the node, and cannot be pulled: %w", image, err)}
			}
		}
	}
	if err := r.beforeHook(ctx, t); err != nil {
		return err
	}
	return r.takeSnapshot(ctx, t)
}

func (r *runner) perform(ctx context.Context, t *task) error {
	switch {
	case t.Action == ActionRestore:
		return r.restoreEtcd(ctx, t)
	case t.File == "":
		return r.runKubeadmStep(ctx, t)
	case t.Component == manifest.Etcd && t.restartsPod():
		return r.swapEtcd(ctx, t)
	case t.StandIn:
		return r.swapBehindStandIn(ctx, t)
	}
	return r.replace(ctx, r.forwards(t))
}

// advance records an intent. No effect may come before it.
func (r *runner) advance(t *task, next phase) error {
	t.Phase = next
	err := r.save()
	if err != nil && t.goingBack() {
		// A full disk must not keep a broken pod in place. The record still names both contents.
		r.events.noticef("undoing all the same: %v", err)
		return nil
	}
	return err
}

func (r *runner) save() error { return r.history.save(r.record) }

func (r *runner) stopped() bool {
	select {
	case <-r.stop:
		return true
	default:
		return false
	}
}
