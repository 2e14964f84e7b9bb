package upgrade

import (
	"context"
	"fmt"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// clusterPatience is how long a cluster whose pods are healthy gets to answer.
const clusterPatience = time.Minute

// holdCluster makes sure of the cluster's lock before a step. A run that began
// as a repair takes it here, and makes the checks that it could not make then.
func (r *runner) holdCluster(ctx context.Context, t *task) error {
	switch {
	case r.lease != nil && !r.lease.Held():
		return &halt{err: cluster.ErrLockLost}
	case r.lease != nil, t.repairs(), slices.Contains(r.opts.Skip, cluster.Unreachable(errTimedOut).Rule):
		return nil
	}
	r.events.activityf("waiting for the cluster to answer")
	ctx, cancel := context.WithTimeout(ctx, clusterPatience)
	defer cancel()
	var inventory *cluster.Inventory
	err := retry(ctx, func(ctx context.Context) (err error) {
		if inventory, err = r.joinCluster(ctx, r.files); err != nil {
			return err
		}
		return r.lease.Mark(ctx, r.ID)
	})
	if err != nil {
		return &halt{err: fmt.Errorf("the steps that are no repair need the cluster: %w", err)}
	}

	inventory.Override(cluster.LocalMembers(r.nodeName, r.files)...)
	moves, _ := movesOf(r.nodeName, r.Tasks)
	found := r.api.Check(ctx, inventory, r.nodeName, manifest.Version{}, manifest.Version{})
	for _, violation := range inventory.Skew().Walk(moves...) {
		found = append(found, violation.Finding)
	}
	return r.haltOn(found)
}

// haltOn stops the run at the first error that has not been waived.
func (r *runner) haltOn(found []lint.Finding) error {
	for _, f := range rulebook.Skip(found, r.opts.Skip) {
		if f.Severity == lint.Error {
			return &halt{err: fmt.Errorf("%s [%s]", f.Message, f.Rule), hint: f.Hint}
		}
	}
	return nil
}

// proveClusterEarly lets the cluster's proof run alongside the hold of the last pod.
func (r *runner) proveClusterEarly(ctx context.Context, t *task) {
	later := r.Tasks[slices.Index(r.Tasks, t)+1:]
	next := slices.IndexFunc(later, (*task).pending)
	if !t.goingBack() && !t.carriesOthers() && (next < 0 || later[next].File == "") {
		r.startClusterProof(ctx)
	}
}

// startClusterProof begins to show that a write succeeds and that the leaders renew.
func (r *runner) startClusterProof(ctx context.Context) {
	if r.clusterProof != nil || r.api == nil || slices.ContainsFunc(r.Tasks, r.changesElection) {
		return
	}
	for _, component := range manifest.Components() {
		file, ok := r.files.component(component)
		expected := slices.Contains(r.Watched, file.Name()) || slices.ContainsFunc(r.Tasks, func(t *task) bool { return t.File == file.Name() && t.Phase != notBegun })
		if component.IsKubernetes() && (!ok || !expected) {
			return // checkDown has warned of it
		}
	}
	// Either may have exited while the API server was away, and left its lease behind.
	if slices.ContainsFunc(r.Tasks, func(t *task) bool { return t.Result == Done && t.carriesOthers() }) {
		for _, component := range []manifest.Component{manifest.ControllerManager, manifest.Scheduler} {
			file, _ := r.files.component(component)
			r.freeLease(ctx, file)
		}
	}
	api := r.api
	r.clusterProof = keepTrying(ctx, func(ctx context.Context) error {
		_, err := api.Prove(ctx)
		return err
	})
}

func (r *runner) awaitClusterProof(ctx context.Context) error {
	if r.clusterProof == nil {
		return nil
	}
	for start := time.Now(); !r.clusterProof.succeeded() && time.Since(start) < clusterPatience; r.node.Wait(ctx, 50*time.Millisecond) {
		r.events.activityf("proving that the cluster takes a write and has leaders")
		if _, err := r.observe(ctx); err != nil {
			return err
		}
		if r.stopped() {
			return errStopped
		}
	}
	err := r.clusterProof.abandon()
	switch {
	case err == nil:
		return nil
	case !r.ClusterWorked:
		r.events.noticef("the pods are healthy, but the cluster could not be shown to work, as it could not before: %v", err)
		return nil
	}
	blamed := r.lastGuarded((*task).carriesOthers)
	if blamed == nil {
		blamed = r.lastGuarded((*task).restartsPod)
	}
	return &failure{blamed: blamed, reason: fmt.Sprintf("the pods are healthy, but the cluster does not work: %v", err)}
}
