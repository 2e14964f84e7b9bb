//go:build integration

package etcd

import (
	"path/filepath"
	"testing"
)

func TestOnlineDowngrade(t *testing.T) {
	for _, c := range []struct {
		newer, older string
		members      int
	}{{"3.6.12", "3.5.32", 1}, {"3.6.12", "3.5.32", 3}, {"3.7.4", "3.6.12", 1}, {"3.7.4", "3.6.12", 3}} {
		t.Run(c.newer, func(t *testing.T) {
			servers := startCluster(t, []string{c.newer, c.newer, c.newer}[:c.members]...)
			first := servers[0]
			first.await("the cluster version", func(cluster Cluster) bool { return cluster.NeedsDowngrade(v(c.older)) })
			first.put("before", "kept")
			eventually(t, func() error { return EnableDowngrade(t.Context(), first.access, v(c.older)) })
			for _, s := range servers {
				s.put("during", s.access.Member.Name)
				s.wantCanRead(c.older, true, "")
				s.stop()
				s.wantCanRead(c.older, true, "")
				s.move(c.older)
			}
			before, _ := first.get("before")
			during, _ := first.get("during")
			if before != "kept" || during != servers[c.members-1].access.Member.Name {
				t.Fatalf("the keys hold %q and %q", before, during)
			}
		})
	}
}

func TestCancelDowngrade(t *testing.T) {
	s := startCluster(t, "3.6.12")[0]
	eventually(t, func() error { return EnableDowngrade(t.Context(), s.access, v("3.5.32")) })
	eventually(t, func() error { return CancelDowngrade(t.Context(), s.access) })
	s.wantCanRead("3.5.32", false, "raised")
}

func TestClusterRestore(t *testing.T) {
	servers := startCluster(t, "3.5.32", "3.5.32", "3.5.32")
	servers[0].put("key", "in the snapshot")
	info := must(Snapshot(t.Context(), servers[0].access, filepath.Join(t.TempDir(), "snapshot.db")))
	servers[0].put("key", "later")

	var restore ClusterRestore
	for _, s := range servers {
		target := Target{Member: s.access.Member, Cluster: must(Inspect(t.Context(), s.access))}
		planned, findings := PlanClusterRestore(info, target, RestoreRequest{ID: restore.ID, Random: s.access.Member.Name})
		wantFindings(t, findings)
		restore = planned
		check(t, RestoreMember(t.Context(), info.Path, s.access, s.path("staging"), &restore))
	}
	wantError(t, CheckOthersStopped(t.Context(), servers[0].access, restore), "still runs on its old data")
	for _, s := range servers {
		s.kill()
	}
	for _, s := range servers {
		check(t, CheckOthersStopped(t.Context(), s.access, restore))
		s.swapIn(s.path("staging"))
		s.start("3.5.32")
	}
	for _, s := range servers {
		eventually(t, func() error { return Rejoined(t.Context(), s.access, v("3.5.32"), restore.Revision) })
		if value, _ := s.get("key"); value != "in the snapshot" {
			t.Errorf("%s has %q", s.access.Member.Name, value)
		}
	}
	check(t, CheckOthersStopped(t.Context(), servers[0].access, restore))
}
