package etcd

import "testing"

func TestEveryNodeMustPrepareTheSameRestore(t *testing.T) {
	member := func(name string) Member { return Member{Name: name, PeerURLs: []string{"https://" + name + ":2380"}} }
	on := func(name string, revision int64) Target {
		return Target{Member: LocalMember{Name: name, PeerURLs: member(name).PeerURLs}, Cluster: Cluster{Members: []Member{{Name: name, Revision: revision}}}}
	}
	info := Info{Checksum: "aa", Revision: 100, Members: []Member{member("a"), member("b"), member("c")}}
	first, findings := PlanClusterRestore(info, on("a", 150), RestoreRequest{Random: "1"})
	wantFindings(t, findings)
	var id RestoreID
	check(t, id.UnmarshalText([]byte(first.ID.String())))

	second, findings := PlanClusterRestore(info, on("b", 900), RestoreRequest{ID: id, Random: "2"})
	if wantFindings(t, findings); second.ID != first.ID || second.Revision != 1_000_000_150 {
		t.Errorf("the second node plans %+v, and the first %+v", second, first)
	}
	otherFile := info
	otherFile.Checksum = "bb"
	for _, c := range []struct {
		info    Info
		target  Target
		request RestoreRequest
	}{
		{otherFile, on("b", 1), RestoreRequest{ID: id}},
		{info, on("b", 1), RestoreRequest{ID: id, Members: info.Members[:2]}},
		{info, on("b", 1), RestoreRequest{ID: id, Options: "other"}},
		{info, on("b", 2_000_000_000), RestoreRequest{ID: id}},
		{info, on("d", 1), RestoreRequest{ID: id}},
		{info, on("b", 1), RestoreRequest{Members: []Member{member("b"), {Name: "c", PeerURLs: []string{"c:2380"}}}}},
	} {
		_, findings := PlanClusterRestore(c.info, c.target, c.request)
		wantFindings(t, findings, "error etcd-restore-mismatch")
	}

	alone, _ := PlanClusterRestore(info, on("c", 150), RestoreRequest{Random: "3"})
	wantFindings(t, first.CheckPrepared("a", []string{second.Confirmation("b"), first.Confirmation("c")}))
	wantFindings(t, first.CheckPrepared("a", []string{second.Confirmation("b")}), "error etcd-restore-mismatch")
	wantFindings(t, first.CheckPrepared("a", []string{second.Confirmation("b"), alone.Confirmation("c")}), "error etcd-restore-mismatch")
}
