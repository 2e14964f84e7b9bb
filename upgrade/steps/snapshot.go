package steps

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/internal/retry"
	"kubestep/manifest"
)

// takeSnapshot saves etcd's data if the plan says so. It replaces a snapshot from before an
// interruption, which lacks the writes since.
func (s *podStep) takeSnapshot(ctx context.Context) error {
	state := s.state
	if !state.TakeSnapshot {
		return nil
	}
	files := s.manifests()
	if _, ok := files.Component(manifest.Etcd); !ok && state.File != "" {
		files = files.With(state.After) // if the step repairs etcd's manifest, only that says how to reach the other members
	}
	access, err := etcd.Find(files)
	if err == nil && s.snapshotIsOnlyWayBack(ctx, access) {
		slog.Debug("keeping the earlier snapshot, since the older etcd cannot read the data as it is now")
		return nil
	}
	s.Progress.Activityf("taking an etcd snapshot")
	path := s.Record.SnapshotPath(state)
	if err == nil && state.Begun() {
		s.awaitEtcd(ctx, access)
	}
	if err == nil {
		_, err = s.Outside.Etcd.Snapshot(ctx, access, path)
	}
	if err != nil {
		return fmt.Errorf("no snapshot could be taken before %s changes: %w", state.Component, err)
	}
	state.Snapshot = path
	return nil
}

// snapshotIsOnlyWayBack is for a power cut that has put etcd's old manifest back after the newer minor had run.
func (s *podStep) snapshotIsOnlyWayBack(ctx context.Context, access etcd.Access) bool {
	state := s.state
	if state.Component != manifest.Etcd || state.Minors() <= 0 || !state.Wrote || state.Snapshot == "" {
		return false
	}
	readable, _, err := s.Outside.Etcd.CanDowngrade(ctx, access, state.Before.Version())
	return !readable || err != nil
}

// awaitEtcd gives a member that the interrupted step had stopped time to start from its interim manifest.
func (s *podStep) awaitEtcd(ctx context.Context, access etcd.Access) {
	_ = retry.For(ctx, time.Minute, func(ctx context.Context) error {
		members, err := s.Outside.Etcd.Inspect(ctx, access)
		if err == nil && !members.HasQuorum() {
			err = fmt.Errorf("no member of cluster %s is healthy", members.ID)
		}
		return err
	}) // the snapshot says what is wrong
}
