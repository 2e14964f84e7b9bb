package upgrade

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// A clusterLock is this node's use of the lease that keeps two nodes from being changed at once.
// It implements engine.ClusterLock.
type clusterLock struct {
	opts     model.Options
	nodeName string
	progress *model.Progress
	// api is nil if no client could be made, and connectErr says why.
	api        clusterClient
	connectErr error
	// onWorker says that the node has no control plane, and so needs no lock.
	onWorker bool

	// lease is nil until it has been acquired.
	lease lease
	// checked says that skew and the other nodes' health have been checked. A repair begins without that.
	checked bool
}

// join takes the lock before it reads the cluster, so that what it reads stays true.
func (l *clusterLock) join(ctx context.Context) (*cluster.Inventory, error) {
	if l.api == nil {
		return nil, l.connectErr
	}
	if l.onWorker && l.opts.Kubeconfig == "" {
		return l.api.NodeInventory(ctx, l.nodeName)
	} else if l.onWorker {
		return l.api.Inventory(ctx)
	}
	if l.lease == nil && !l.opts.DryRun {
		var err error
		if l.lease, err = l.api.acquire(ctx, l.nodeName, l.opts.Who); err != nil {
			return nil, err
		}
	}
	inventory, err := l.api.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	if err := inventory.Lock.Blocks(l.nodeName); err != nil {
		return nil, err
	}
	return inventory, nil
}

// look reads the cluster without the lock, for a restore that every node takes part in at once.
// It fails only for a run that is under way, and not for one that was left unfinished.
func (l *clusterLock) look(ctx context.Context) (*cluster.Inventory, error) {
	if l.api == nil {
		return nil, l.connectErr
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	inventory, err := l.api.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	if err := inventory.Lock.Blocks(l.nodeName); model.Is[*cluster.HeldError](err) {
		return nil, err
	}
	return inventory, nil
}

func (l *clusterLock) Mark(ctx context.Context, run string) error {
	if l.lease == nil {
		return nil
	}
	return l.lease.Mark(ctx, run)
}

func (l *clusterLock) Ready() bool { return l.lease != nil && l.lease.Held() && l.checked }

func (l *clusterLock) Require(ctx context.Context, record *model.Record, step *model.StepState) error {
	switch {
	case l.lease != nil && !l.lease.Held():
		return &model.ResumableError{Err: cluster.ErrLockLost}
	case l.Ready(), l.onWorker, step.IsRepair(), slices.Contains(l.opts.Skip, cluster.RuleUnreachable):
		return nil
	}
	l.progress.Activityf("waiting for the cluster to answer")
	var inventory *cluster.Inventory
	err := retry.For(ctx, time.Minute, func(ctx context.Context) (err error) {
		if inventory, err = l.join(ctx); err != nil {
			return err
		}
		return l.Mark(ctx, record.ID)
	})
	if err != nil {
		return model.Resumablef("the repair has finished, "+
			"but the remaining steps need the API server and the cluster's lock: %w", err)
	}
	return l.check(ctx, inventory, record)
}

// check makes the checks that the plan could not, because the cluster did not answer then.
func (l *clusterLock) check(ctx context.Context, inventory *cluster.Inventory, record *model.Record) error {
	files, _, err := model.ReadManifests(l.opts.ManifestsDir)
	if err != nil {
		return &model.ResumableError{Err: err}
	}
	inventory.Override(cluster.LocalMembers(l.nodeName, files)...)
	found := l.api.Check(ctx, inventory, l.nodeName, manifest.Version{}, manifest.Version{})
	moves, _ := model.SkewMoves(l.nodeName, record.Steps)
	for _, violation := range inventory.Skew().Walk(moves...) {
		found = append(found, violation.Finding)
	}
	err = model.FirstError(found, l.opts.Skip)
	l.checked = err == nil
	slog.Debug("checked the cluster after a repair", "passed", l.checked)
	return err
}

// Release leaves the lock to expire by itself if the API is away.
func (l *clusterLock) Release(ctx context.Context, finished bool) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if l.lease == nil && finished {
		_, _ = l.join(ctx) // an interrupted attempt may have left its mark
	}
	switch {
	case l.lease == nil:
	case !finished:
		_ = l.lease.ReleaseUnfinished(ctx)
	default:
		if err := l.lease.Release(ctx); err != nil {
			l.progress.Noticef("other nodes will see this run as unfinished until kubestep next runs here: %v", err)
		}
	}
	l.lease = nil
}
