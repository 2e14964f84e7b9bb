package etcd

import (
	"context"
	"errors"
	"fmt"

	"kubestep/manifest"
)

// CanDowngrade reports whether the local member can still go back to an older etcd minor, and why. When in doubt it returns
// false, so do not call it for a change within one minor, which can always be undone.
//
// For a stopped member, true holds only while the newer binary stays stopped: a crash-looping one may get further on
// its next start. Call it again once that binary's pod is gone.
func CanDowngrade(ctx context.Context, access Access, old manifest.Version) (ok bool, why string, err error) {
	if !access.Member.exists() {
		return false, "etcd is external", errors.New("there is no local etcd member")
	}
	if old.IsZero() {
		return false, "the old etcd's version is unknown", nil
	}
	s := inspector{access: access}
	cluster, _ := s.run(ctx)
	if err := ctx.Err(); err != nil {
		return false, "the check was interrupted", err
	}
	ok, why = s.canRead(cluster, old)
	return ok, why, nil
}

func (s *inspector) canRead(cluster Cluster, old manifest.Version) (bool, string) {
	disk := s.disk
	if version := newer(cluster.Version, disk.version); version.MinorsAfter(old) > 0 {
		return false, fmt.Sprintf("the cluster version has been raised to %s, and etcd %s refuses such data",
			version.Series(), old.Series())
	}
	local, ok := cluster.Local()
	switch {
	case len(cluster.Members) == 0:
		return false, "the cluster version cannot be established: " + cluster.Problem
	case !ok:
		return false, "this node is no longer a member of the cluster"
	case !local.Version.IsZero() && local.Version.MinorsAfter(old) <= 0:
		return true, fmt.Sprintf("this member still runs %s", local.Version)
	case local.StorageVersion.MinorsAfter(old) > 0:
		return false, fmt.Sprintf("this member's storage version is still %s", local.StorageVersion.Series())
	case local.Health == Healthy && cluster.Downgrade == series(old):
		return true, fmt.Sprintf("a downgrade to %s is enabled, which holds the cluster version down", old.Series())
	}
	if m, held := cluster.heldAt(old); held {
		return true, fmt.Sprintf("%s still runs %s, which holds the cluster version down", m, m.Version)
	}
	// The others may have raised the version after this member's last write.
	_, confirmed := best(s.answers, func(a memberStatus) bool {
		return a.clusterID == cluster.ID && a.self.Health == Healthy && !a.clusterVersion.IsZero()
	})
	switch {
	case local.Health != Stopped:
		return false, fmt.Sprintf("this member is running and no member is known to be on %s, "+
			"so the cluster version can rise at any moment", old.Series())
	case disk.err != nil:
		return false, fmt.Sprintf("the data's version cannot be established: %v", disk.err)
	case disk.version.IsZero():
		return false, "the data directory records no cluster version"
	case len(cluster.Members) > 1 && !confirmed:
		return false, "no quorum of the other members confirms that the cluster version has not been raised"
	}
	return true, fmt.Sprintf("this member is stopped, and its data is still at version %s", disk.version.Series())
}
