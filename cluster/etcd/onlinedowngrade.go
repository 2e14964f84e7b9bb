package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// HasOnlineDowngrade reports whether a running cluster of this minor can go back to the one before.
func HasOnlineDowngrade(minor manifest.Version) bool { return minor.MinorsAfter(release(3, 6, 0)) >= 0 }

// NeedsDowngrade reports whether a member can go to a version, but only once EnableDowngrade has succeeded.
func (c Cluster) NeedsDowngrade(to manifest.Version) bool {
	if c.Downgrade == series(to) {
		return c.readyFor(to) != nil && len(c.NotHealthy()) == 0
	}
	current := c.settledVersion()
	return current.MinorsAfter(to) == 1 && HasOnlineDowngrade(current)
}

// WithDowngrade returns the cluster as it will be once EnableDowngrade has succeeded.
func (c Cluster) WithDowngrade(to manifest.Version) Cluster {
	c.Version, c.Downgrade, c.Members = series(to), series(to), slices.Clone(c.Members)
	for i := range c.Members {
		c.Members[i].StorageVersion = series(to)
	}
	return c
}

// NotHealthy returns the members that serve no linearizable read.
func (c Cluster) NotHealthy() []Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m Member) bool { return m.Health == Healthy })
}

// CheckDowngrade says whether a downgrade can be enabled now. The leader lowers the cluster version only while every
// member answers.
func CheckDowngrade(cluster Cluster, to manifest.Version) []lint.Finding {
	if len(cluster.Members) == 0 {
		return unreachable(cluster)
	}
	if down := cluster.NotHealthy(); len(down) > 0 {
		return refusal(ruleDowngrade,
			fmt.Sprintf("etcd can go back to %s only while every member is healthy, and these are not: %s",
				to.Series(), problems(down)),
			"bring them back, and run the same command again; if that is impossible, "+
				"restore a snapshot with `kubestep etcd restore FILE`, which loses every write since")
	}
	return CheckAlarms(cluster)
}

// EnableDowngrade has the cluster keep its data in the form of the minor before its own. It fails until every
// member has done that, so the caller repeats it.
func EnableDowngrade(ctx context.Context, access Access, to manifest.Version) error {
	cluster, err := Inspect(ctx, access)
	if err != nil {
		return err
	}
	if cluster.Downgrade == series(to) {
		return cluster.readyFor(to)
	}
	for _, action := range []pb.DowngradeRequest_DowngradeAction{pb.DowngradeRequest_VALIDATE, pb.DowngradeRequest_ENABLE} {
		if err := requestDowngrade(ctx, access, &pb.DowngradeRequest{Action: action, Version: to.Series()}); err != nil {
			return fmt.Errorf("etcd does not accept a downgrade to %s: %w", to.Series(), err)
		}
	}
	return errors.New("etcd has accepted the downgrade, and has yet to lower its cluster version")
}

func (c Cluster) readyFor(to manifest.Version) error {
	if c.Version.MinorsAfter(to) > 0 {
		return fmt.Errorf("etcd's cluster version is still %s", c.Version.Series())
	}
	for _, m := range c.NotOn(to) {
		if m.StorageVersion != series(to) {
			return fmt.Errorf("the storage version of etcd member %s is not %s yet", m, to.Series())
		}
	}
	return nil
}

// CancelDowngrade lets the cluster version follow the members again. It fails until that has happened, so the caller
// repeats it.
func CancelDowngrade(ctx context.Context, access Access) error {
	cluster, err := Inspect(ctx, access)
	switch {
	case err != nil:
		return err
	case !cluster.HasQuorum():
		return fmt.Errorf("etcd has no quorum: %s", problems(cluster.Members))
	case !cluster.Downgrade.IsZero():
		if err := requestDowngrade(ctx, access, &pb.DowngradeRequest{Action: pb.DowngradeRequest_CANCEL}); err != nil {
			return fmt.Errorf("etcd does not cancel its downgrade: %w", err)
		}
		return errors.New("etcd has cancelled the downgrade, and has yet to raise its cluster version")
	case !cluster.Version.IsZero() && cluster.settledVersion() != cluster.Version:
		return fmt.Errorf("etcd's cluster version is still %s", cluster.Version.Series())
	}
	return nil
}

func requestDowngrade(ctx context.Context, access Access, request *pb.DowngradeRequest) error {
	return access.withMember(ctx, func(conn *grpc.ClientConn) error {
		_, err := call(ctx, func(ctx context.Context) (*pb.DowngradeResponse, error) {
			return pb.NewMaintenanceClient(conn).Downgrade(ctx, request)
		})
		return err
	})
}
