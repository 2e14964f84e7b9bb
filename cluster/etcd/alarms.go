package etcd

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

var alarmHints = map[Alarm]string{
	NoSpace: "set a larger --quota-backend-bytes with `kubestep edit etcd`, which also disarms the alarm; " +
		"or free space with `etcdctl compact` and `etcdctl defrag`, and run `kubestep restart etcd`",
	Corrupt: "replace that member and run `etcdctl alarm disarm`, or run `kubestep etcd restore FILE`",
}

func alarmHint(alarm Alarm) string {
	return cmp.Or(alarmHints[alarm], "remove its cause, then run `etcdctl alarm disarm`")
}

// CheckAlarms returns an error for each alarm.
func CheckAlarms(cluster Cluster) []lint.Finding {
	var findings []lint.Finding
	for _, m := range cluster.Members {
		for _, alarm := range m.Alarms {
			findings = append(findings,
				refusal(ruleAlarm, fmt.Sprintf("etcd member %s has a %s alarm", m, alarm), alarmHint(alarm))...)
		}
	}
	return findings
}

// quota returns the size at which the member that a manifest defines raises NOSPACE.
func quota(file manifest.File) int64 {
	const byDefault = 2 << 30
	size, _ := strconv.ParseInt(etcdFlags{file}.get("quota-backend-bytes"), 0, 64)
	if size < 0 {
		return math.MaxInt64
	}
	return cmp.Or(size, byDefault)
}

// hasRoom allows for the writes that were waiting, since etcd raises the alarm just below its quota.
func hasRoom(local Member, file manifest.File) bool {
	return local.DBSize+min(local.DBSize/20, 4<<20) < quota(file)
}

// CuresNoSpace reports whether the cluster has a NOSPACE alarm, and a manifest would give the local member room.
func CuresNoSpace(cluster Cluster, file manifest.File) bool {
	local, ok := cluster.Local()
	return ok && hasRoom(local, file) &&
		slices.ContainsFunc(cluster.Members, func(m Member) bool { return slices.Contains(m.Alarms, NoSpace) })
}

// CheckQuota refuses a new quota that the local member's database has already reached.
func CheckQuota(cluster Cluster, from, to manifest.File) []lint.Finding {
	local, _ := cluster.Local()
	if to.Pod == nil || quota(from) == quota(to) || hasRoom(local, to) {
		return nil
	}
	return refusal(ruleAlarm,
		fmt.Sprintf("etcd's database has %s, so with a quota of %s it would raise NOSPACE and take no write",
			humanize.IBytes(uint64(local.DBSize)), humanize.IBytes(uint64(quota(to)))),
		"set a larger --quota-backend-bytes, or first free space with `etcdctl compact` and `etcdctl defrag`")
}

// Without returns the cluster as it will be once an alarm has been disarmed.
func (c Cluster) Without(alarm Alarm) Cluster {
	c.Members = slices.Clone(c.Members)
	for i, m := range c.Members {
		c.Members[i].Alarms = slices.DeleteFunc(slices.Clone(m.Alarms), func(a Alarm) bool { return a == alarm })
	}
	return c
}

// DisarmNoSpace disarms every NOSPACE alarm. A member that still has no room raises it again at its next write.
func DisarmNoSpace(ctx context.Context, access Access) error {
	return access.withMember(ctx, func(conn *grpc.ClientConn) error {
		maintenance := pb.NewMaintenanceClient(conn)
		send := func(request *pb.AlarmRequest) (*pb.AlarmResponse, error) {
			return call(ctx, func(ctx context.Context) (*pb.AlarmResponse, error) {
				return maintenance.Alarm(ctx, request)
			})
		}
		list, err := send(&pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: pb.AlarmType_NOSPACE})
		for _, alarm := range list.GetAlarms() {
			if err == nil {
				_, err = send(&pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE,
					MemberID: alarm.MemberID, Alarm: alarm.Alarm})
			}
		}
		return err
	})
}
