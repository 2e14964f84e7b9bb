package etcd

import (
	"testing"

	"kubestep/manifest"
)

func TestNextLeader(t *testing.T) {
	old, target := manifest.Version{Major: 3, Minor: 5, Patch: 32}, manifest.Version{Major: 3, Minor: 6, Patch: 12}
	for name, c := range map[string]struct {
		change func([]Member)
		want   string
	}{
		"the last by name":        {func([]Member) {}, "cp3"},
		"one that had its turn":   {func(m []Member) { m[0].Version = target }, "cp1"},
		"not one that is down":    {func(m []Member) { m[2].Health = Answering }, "cp1"},
		"not a learner":           {func(m []Member) { m[2].Learner = true }, "cp1"},
		"a follower moves nobody": {func(m []Member) { m[1].Leader = false }, ""},
	} {
		members := []Member{{Name: "cp1"}, {Name: "cp2", Local: true, Leader: true}, {Name: "cp3"}}
		for i := range members {
			members[i].Health, members[i].Version = Healthy, old
		}
		c.change(members)
		if got, _ := (Cluster{Members: members}).nextLeader(target); got.Name != c.want {
			t.Errorf("%s: got %q, want %q", name, got.Name, c.want)
		}
	}
}
