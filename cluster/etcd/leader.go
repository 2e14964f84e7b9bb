package etcd

import (
	"cmp"
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"kubestep/manifest"
)

// MoveLeader has the local member, if it is the leader, hand over to another before it goes to a version.
// etcd does that itself as it stops, but often chooses the member that is stopped next.
func MoveLeader(ctx context.Context, access Access, target manifest.Version) error {
	cluster, err := Inspect(ctx, access)
	next, found := cluster.nextLeader(target)
	if err != nil || !found {
		return err
	}
	access.Fallbacks = nil
	return access.withMember(ctx, func(conn *grpc.ClientConn) error {
		_, err := call(ctx, func(ctx context.Context) (*pb.MoveLeaderResponse, error) {
			return pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: uint64(next.ID)})
		})
		return err
	})
}

// nextLeader prefers a member that has had its turn, and then the last by name, since nodes are usually taken in order.
func (c Cluster) nextLeader(target manifest.Version) (next Member, found bool) {
	others := slices.DeleteFunc(slices.Clone(c.Members), func(m Member) bool {
		return m.Local || m.Learner || m.Health != Healthy
	})
	if local, _ := c.Local(); !local.Leader || len(others) == 0 {
		return Member{}, false
	}
	hadTurn := func(m Member) int {
		if m.Version.Major == target.Major && m.Version.Minor == target.Minor && m.Version.Patch == target.Patch {
			return 1
		}
		return 0
	}
	return slices.MaxFunc(others, func(a, b Member) int {
		return cmp.Or(hadTurn(a)-hadTurn(b), cmp.Compare(a.Name, b.Name))
	}), true
}
