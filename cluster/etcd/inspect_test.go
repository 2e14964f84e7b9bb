//go:build integration

package etcd

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"kubestep/internal/labtest"
)

func healths(c Cluster) []Health {
	var all []Health
	for _, m := range c.Members {
		all = append(all, m.Health)
	}
	return all
}

func (s *server) awaitHealths(want ...Health) Cluster {
	s.t.Helper()
	return s.await("those healths", func(c Cluster) bool { return slices.Equal(healths(c), want) })
}

func TestInspectAsMembersFail(t *testing.T) {
	t.Parallel()
	servers := startCluster(t, "3.5.32", "3.5.21", "3.6")
	local := servers[0]
	from, to := v("3.5.32"), v("3.6.12")

	whole := local.awaitHealths(Healthy, Healthy, Healthy)
	if whole.ID == 0 || whole.Version != v("3.5.0") || whole.Source != FromMembers {
		t.Errorf("cluster: %+v", whole)
	}
	for i, m := range whole.Members {
		version := v(labtest.EtcdVersion(t, []string{"3.5.32", "3.5.21", "3.6"}[i]))
		if m.Name != servers[i].access.Member.Name || m.Local != (i == 0) || m.Version != version || m.DBSize == 0 || m.AppliedIndex == 0 {
			t.Errorf("member %d: %+v", i, m)
		}
	}
	wantFindings(t, Check(whole, from, to), "error etcd-minimum-patch")
	wantError(t, Rejoined(t.Context(), local.access, to, 0), "still runs 3.5.32, not 3.6.12")

	external := local.access
	external.Member, external.Fallbacks = LocalMember{}, nil
	if _, ok := must(Inspect(t.Context(), external)).Local(); ok {
		t.Error("an external cluster has a local member")
	}

	local.kill()
	wantError(t, Rejoined(t.Context(), local.access, from, 0), "connection refused")
	fallbacks := local.access.Fallbacks
	local.access.Fallbacks = nil // so the data directory is the only way to the others
	cluster := local.awaitHealths(Stopped, Healthy, Healthy)
	wantFindings(t, Check(cluster, from, from), "info etcd-member-down")

	lost := local.access
	lost.Member.DataDir, lost.Fallbacks = t.TempDir(), append(fallbacks, servers[1].access.Endpoints...)
	if got := must(Inspect(t.Context(), lost)); got.ID != whole.ID || got.Members[0].Health != Stopped || !got.Members[0].Local {
		t.Errorf("through a fallback: %+v", got)
	}

	cluster = servers[1].awaitHealths(Silent, Healthy, Healthy)
	wantFindings(t, Check(cluster, v("3.5.21"), from), "error etcd-quorum")
	if problem := cluster.Members[0].Problem; !strings.HasSuffix(problem, "connection refused") {
		t.Errorf("problem: %s", problem)
	}

	servers[2].kill()
	cluster = servers[1].awaitHealths(Silent, Answering, Silent)
	if cluster.HasQuorum() || cluster.Members[1].Version != v("3.5.21") {
		t.Errorf("without a quorum: %+v", cluster)
	}
	eventually(t, func() error {
		if err := Rejoined(t.Context(), servers[1].access, v("3.5.21"), 0); err == nil || err.Error() != "etcd has no leader" {
			return os.ErrInvalid
		}
		return nil
	})
	if _, err := Snapshot(t.Context(), local.access, filepath.Join(t.TempDir(), "db")); err != nil {
		t.Errorf("a snapshot from the one member left: %v", err)
	}

	servers[1].kill()
	cluster = local.awaitHealths(Stopped, Silent, Silent)
	if cluster.ID != whole.ID || cluster.Version != whole.Version || cluster.Source != FromDataDir {
		t.Errorf("from the data directory: %+v", cluster)
	}
	if got := must(Inspect(t.Context(), lost)); got.Source != FromManifest || names(got.Members) != "cp1, cp2, cp3" {
		t.Errorf("from the manifest: %+v", got)
	}
	cluster, err := Inspect(t.Context(), external)
	wantError(t, err, "connection refused")
	wantFindings(t, CheckExternal(cluster, v("1.33.4")), "error etcd-external-unhealthy")
}

func TestInspectSeesAlarmsAndLearners(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.5", "3.6", "3.7"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := startCluster(t, version)[0]
			client := s.client()
			id := must(Inspect(t.Context(), s.access)).Members[0].ID
			must(client.MemberAddAsLearner(t.Context(), []string{"http://" + freeAddress(t)}))
			must(pb.NewMaintenanceClient(client.ActiveConnection()).Alarm(t.Context(),
				&pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, MemberID: uint64(id), Alarm: pb.AlarmType_NOSPACE}))

			cluster := must(Inspect(t.Context(), s.access))
			local, _ := cluster.Local()
			if diff := cmp.Diff([]Alarm{NoSpace}, local.Alarms); diff != "" {
				t.Error(diff)
			}
			wantFindings(t, Check(cluster, local.Version, local.Version), "warning etcd-member-down", "info etcd-outage", "error etcd-alarm")
			info := must(Snapshot(t.Context(), s.access, filepath.Join(t.TempDir(), "db")))
			if diff := cmp.Diff([]Alarm{NoSpace}, info.Alarms); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// A member that runs but cannot be asked must never pass for a stopped one, whose repair skips the quorum check.
func TestInspectWithBadCertificates(t *testing.T) {
	t.Parallel()
	s := startCluster(t, "3.6")[0]
	dir, stranger := t.TempDir(), newCA(t)
	expired := stranger.issue(t, filepath.Join(dir, "expired"), -time.Hour)
	writeFile(t, filepath.Join(dir, "ca.crt"), stranger.pem)
	for _, test := range []struct {
		name   string
		change func(*Access)
		want   string
	}{
		{"expired", func(a *Access) { a.Clients = []KeyPair{expired} }, "expired.crt expired on"},
		{"missing", func(a *Access) { a.Clients = []KeyPair{{dir + "/none.crt", dir + "/none.key"}} }, "none.crt"},
		{"another CA", func(a *Access) { a.CAFile = dir + "/ca.crt" }, "unknown authority"},
	} {
		t.Run(test.name, func(t *testing.T) {
			access := s.access
			test.change(&access)
			cluster, err := Inspect(t.Context(), access)
			wantError(t, err, test.want)
			wantFindings(t, Check(cluster, v("3.6.5"), v("3.6.12")), "error etcd-unreachable")
		})
	}
	access := s.access
	access.Clients = append([]KeyPair{expired}, access.Clients...)
	check(t, Rejoined(t.Context(), access, v(""), 0))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Inspect(ctx, s.access)
	wantError(t, err, "context canceled")
}
