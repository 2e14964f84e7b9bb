package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kubestep/manifest"
)

// Rejoined looks once at the local member, and says what it still lacks: an
// answer, the wanted version (any, if that is zero), a leader, the log that it
// missed, a linearizable read, or the revision that it had before. When it is the
// last member to reach a minor, the cluster version must have followed too, so that
// the next step starts from a settled state. It never opens the data directory.
func Rejoined(ctx context.Context, access Access, want manifest.Version, minRevision int64) error {
	d, err := access.dialer()
	if err != nil {
		return err
	}
	s := inspector{access: access, dialer: d}
	s.ask(ctx, access.Endpoints)
	own, ok := s.own()
	if !ok {
		return fmt.Errorf("etcd does not answer: %w", s.silence())
	}
	self := own.self
	versionSettled := own.clusterVersion.IsZero() || !own.downgrade.IsZero() || own.clusterVersion == series(self.Version)
	switch {
	case !want.IsZero() && self.Version.Compare(want) != 0:
		return fmt.Errorf("etcd still runs %s, not %s", self.Version, release(want.Major, want.Minor, want.Patch))
	case !own.hasLeader:
		return errors.New("etcd has no leader")
	case slices.Contains(own.alarms[self.ID], Corrupt):
		return errors.New("etcd has raised a CORRUPT alarm for this member")
	case self.Health == Healthy && self.Revision < minRevision:
		return fmt.Errorf("etcd is at revision %d, but it was at %d before, so it has lost data",
			self.Revision, minRevision)
	case self.Health == Healthy && versionSettled:
		// The read waited for everything that the leader had committed, so the member has caught up.
		return nil
	}

	cluster := s.membership()
	s.ask(ctx, s.unheardURLs(cluster.Members))
	s.describe(&cluster)
	if self.Health != Healthy {
		return notServing(self, cluster)
	}
	if settled := cluster.settledVersion(); settled != cluster.Version {
		return fmt.Errorf("every etcd member runs %s, but the cluster version is still %s",
			settled.Series(), cluster.Version.Series())
	}
	return ctx.Err()
}

func notServing(self Member, cluster Cluster) error {
	var committed uint64
	for _, m := range cluster.Members {
		committed = max(committed, m.RaftIndex)
	}
	if self.AppliedIndex < committed {
		return fmt.Errorf("etcd has not caught up: it has applied entry %d of %d, and %s",
			self.AppliedIndex, committed, self.Problem)
	}
	return fmt.Errorf("etcd does not serve yet: %s", self.Problem)
}
