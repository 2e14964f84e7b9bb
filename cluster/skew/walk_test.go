package skew

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func TestWalk(t *testing.T) {
	for _, test := range []struct {
		name, cluster, moves string
		want                 []string
	}{
		{"in order", "api@a=33 kcm@a=33 sched@a=33 kubelet@a=33", "api@a=34 kcm@a=34 sched@a=34", nil},
		{"back in reverse order", "api@a=34 kcm@a=34 kubelet@a=33", "kcm@a=33 api@a=33", nil},
		{"the scheduler first", "api@a=33 sched@a=33", "sched@a=34 api@a=34", []string{
			"0 skew-controller: kube-scheduler on a at 1.34 would be newer than kube-apiserver on a, at 1.33; first upgrade kube-apiserver on a"}},
		{"a skipped minor", "api@a=32", "api@a=34", []string{
			"0 skew-skipped-minor: kube-apiserver on a cannot go from 1.32.0 to 1.34.0: no minor may be skipped; take it to a 1.33 release first"}},
		{"ahead of the oldest API server", "api@a=33 api@b=32", "api@a=34", []string{
			"0 skew-apiserver: kube-apiserver on a at 1.34 needs kube-apiserver on b at 1.33-1.35, not 1.32; first upgrade kube-apiserver on b to 1.33"}},
		{"kubelets fall out of range", "api@a=33 kubelet@v=30 kubelet@w=30 kubelet@x=30 kubelet@y=30 kubelet@z=31", "api@a=34", []string{
			"0 skew-kubelet: kube-apiserver on a at 1.34 needs kubelet on v, w, x and 1 more at 1.31-1.34, not 1.30; first upgrade kubelet on v, w, x and 1 more to 1.31"}},
		{"back under a kubelet", "api@a=34 kubelet@a=34", "api@a=33", []string{
			"0 skew-kubelet: kube-apiserver on a at 1.33 needs kubelet on a at 1.30-1.33, not 1.34; first take kubelet on a back to 1.33"}},
		{"a local controller need not wait", "api@a=33 api@b=33 kcm@a=33!", "api@a=34 kcm@a=34", nil},
		{"one behind a load balancer must", "api@a=33 api@b=33 kcm@a=33", "api@a=34 kcm@a=34", []string{
			"1 skew-controller: kube-controller-manager on a at 1.34 would be newer than kube-apiserver on b, at 1.33, which it can reach through a load balancer; " +
				"upgrade every node with --component kube-apiserver first, then each again without it"}},
		{"ahead of an emulated version", "api@a=34/33 sched@a=33", "sched@a=34", []string{
			"0 skew-controller: kube-scheduler on a at 1.34 would be newer than kube-apiserver on a, at 1.33 (emulated by 1.34.0); " +
				"first raise or remove --emulated-version on kube-apiserver on a, as `kubestep commit` does"}},
		{"a minor beside an unknown API server", "api@a=33 api@b=?", "api@a=34", []string{
			"0 skew-unknown: kube-apiserver on a at 1.34 cannot be checked: the version of kube-apiserver on b is not known; " + unknownHint}},
		{"the same minor beside one", "api@a=33 api@b=? kubelet@w=20", "api@a=33", nil},
		{"a repair", "api@a=34 kcm@a=31 sched@a=35", "kcm@a=32 sched@a=34", nil},
		{"worse than it was", "api@a=33 kubelet@w=29", "api@a=34", []string{
			"0 skew-kubelet: kube-apiserver on a at 1.34 needs kubelet on w at 1.31-1.34, not 1.29; first upgrade kubelet on w to 1.31"}},
		{"a new member", "api@a=34", "sched@a=32", []string{
			"0 skew-controller: kube-scheduler on a at 1.32 would be too old for kube-apiserver on a, at 1.34; choose a release in 1.33-1.34"}},
		{"etcd is not covered", "api@a=34 etcd@a=5", "etcd@a=7", nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			var moves []Move
			for _, m := range parse(test.moves).Members {
				moves = append(moves, Move{Node: m.Node, Component: m.Component, To: m.Version})
			}
			c := parse(test.cluster)
			var got []string
			for _, v := range c.Walk(moves...) {
				got = append(got, fmt.Sprintf("%d %s: %s; %s", v.Step, v.Finding.Rule, v.Finding.Message, v.Finding.Hint))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
			if !slices.Equal(c.Members, parse(test.cluster).Members) {
				t.Error("Walk changed the cluster that it was given")
			}
		})
	}
}

func TestAMoveOfTheEmulatedVersion(t *testing.T) {
	none := new(manifest.Version)
	for _, test := range []struct {
		name, cluster, to string
		emulated          *manifest.Version
		// after is the API server on node a once it has moved.
		after string
		want  []lint.Rule
	}{
		{"nil leaves it as it is", "api@a=34/33 kubelet@w=30", "34", nil, "34/33", nil},
		{"the zero Version removes it", "api@a=34/33 sched@a=33", "34", none, "34", nil},
		{"a removal that leaves a kubelet behind", "api@a=34/33 kubelet@w=30", "34", none, "34", []lint.Rule{"skew-kubelet"}},
		{"a new binary that acts as the old", "api@a=33 kubelet@w=30", "34", new(minor("33")), "34/33", nil},
		{"lowered under the scheduler", "api@a=34 sched@a=34", "34", new(minor("33")), "34/33", []lint.Rule{"skew-controller"}},
		{"raised ahead of a peer", "api@a=34/33 api@b=32", "34", new(minor("34")), "34/34", []lint.Rule{"skew-apiserver"}},
		{"lowered by two minors", "api@a=34", "34", new(minor("32")), "34/32", []lint.Rule{"skew-skipped-minor"}},
		{"removed along with a minor", "api@a=34/33", "35", none, "35", []lint.Rule{"skew-skipped-minor"}},
		{"a binary that skips a minor behind it", "api@a=32", "34", new(minor("33")), "34/33", []lint.Rule{"skew-skipped-minor"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := parse(test.cluster)
			move := Move{Node: "a", Component: manifest.APIServer, To: minor(test.to), Emulated: test.emulated}
			if got, want := c.After(move).Members[0], parse("api@a=" + test.after).Members[0]; got != want {
				t.Errorf("the member becomes %+v, want %+v", got, want)
			}
			var got []lint.Rule
			for _, v := range c.Walk(move) {
				got = append(got, v.Finding.Rule)
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %+v, want %v", c.Walk(move), test.want)
			}
		})
	}
}

// broken restates the upstream policy without this package's code, and lists the pairs that break it.
func broken(c Cluster) []string {
	counted := func(m Member) int {
		if m.Emulated.IsZero() {
			return m.Version.Minor
		}
		return min(m.Emulated.Minor, m.Version.Minor)
	}
	var pairs []string
	for _, server := range c.Members {
		for _, m := range c.Members {
			lag, allowed := counted(server)-counted(m), true
			switch {
			case server.Component != manifest.APIServer:
			case m.Component == manifest.APIServer:
				allowed = -1 <= lag && lag <= 1
			case m.Component == Kubelet || m.Component == KubeProxy:
				allowed = 0 <= lag && (lag <= 2 || lag == 3 && counted(m) >= 25) && (c.MaxKubeletLag == nil || lag <= *c.MaxKubeletLag)
			case !m.LocalOnly || m.Node == server.Node:
				allowed = lag == 0 || lag == 1
			}
			if !allowed {
				pairs = append(pairs, fmt.Sprintf("%s@%s with %s", m.Component, m.Node, server.Node))
			}
		}
	}
	return pairs
}

// drawCluster returns a cluster that is sound, or whose members stray by up to spread minors.
func drawCluster(t *rapid.T, spread int) Cluster {
	base := rapid.IntRange(25, 30).Draw(t, "base")
	c := Cluster{MaxKubeletLag: rapid.Ptr(rapid.IntRange(1, 4), true).Draw(t, "limit")}
	add := func(component manifest.Component, node string, lag int) *Member {
		at := base - rapid.IntRange(-spread, lag+spread).Draw(t, "lag")
		c.Members = append(c.Members, Member{Component: component, Node: node, Version: manifest.Version{Major: 1, Minor: at}})
		return &c.Members[len(c.Members)-1]
	}
	for i := range rapid.IntRange(1, 3).Draw(t, "nodes") {
		node := fmt.Sprint("cp", i)
		if server := add(manifest.APIServer, node, 0); rapid.IntRange(0, 7).Draw(t, "emulates") == 7 {
			server.Emulated = server.Version
			server.Version.Minor++
		}
		add(manifest.ControllerManager, node, 1).LocalOnly = rapid.Bool().Draw(t, "local")
		add(manifest.Scheduler, node, 1).LocalOnly = rapid.Bool().Draw(t, "local")
	}
	add(CloudControllerManager, "worker", 1)
	add(Kubelet, "worker", 1)
	add(KubeProxy, "worker", 1)
	return c
}

func drawMove(t *rapid.T, c Cluster) (move Move, skips bool) {
	m := rapid.SampledFrom(c.Members).Draw(t, "member")
	by := rapid.SampledFrom([]int{1, 1, 1, 0, -1, -1, 2, -2}).Draw(t, "by")
	to := manifest.Version{Major: 1, Minor: m.Version.Minor + by, Patch: rapid.IntRange(0, 2).Draw(t, "patch")}
	return Move{Node: m.Node, Component: m.Component, To: to}, m.Component == manifest.APIServer && (by > 1 || by < -1)
}

func TestWalkAcceptsJustTheMovesThatKeepThePolicy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := drawCluster(t, 0)
		var accepted []Move
		for range 40 {
			now := start.After(accepted...)
			move, skips := drawMove(t, now)
			violations, pairs := start.Walk(append(slices.Clone(accepted), move)...), broken(now.After(move))
			if forbidden := skips || len(pairs) > 0; forbidden != (len(violations) > 0) {
				t.Fatalf("from %+v, %+v breaks %v (skips: %v), but Walk gives %+v", now, move, pairs, skips, violations)
			}
			if len(violations) == 0 {
				accepted = append(accepted, move)
			}
		}
	})
}

func TestAcceptedMovesBreakNothingNew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t, 2)
		for range 40 {
			move, _ := drawMove(t, c)
			if len(c.Walk(move)) > 0 {
				continue
			}
			before := broken(c)
			c = c.After(move)
			for _, pair := range broken(c) {
				if !slices.Contains(before, pair) {
					t.Fatalf("%+v was accepted, but breaks %s", move, pair)
				}
			}
		}
	})
}

func TestJudgeFindsEveryBrokenCluster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t, rapid.IntRange(0, 2).Draw(t, "spread"))
		standings := c.Judge()
		if faulted := slices.ContainsFunc(standings, func(s Standing) bool { return s.Verdict != OK }); faulted != (len(broken(c)) > 0) {
			t.Fatalf("broken: %v, but Judge gives %+v", broken(c), standings)
		}
	})
}
