package etcd

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// imagesOn takes a release once for each node that has it.
func imagesOn(present ...string) Images {
	return Images{Nodes: func(version manifest.Version) int {
		return len(slices.DeleteFunc(slices.Clone(present), func(p string) bool { return v(p) != version }))
	}}
}

func without(images Images, releases ...string) Images {
	for _, name := range releases {
		images.Unavailable = append(images.Unavailable, v(name))
	}
	return images
}

func TestPlanRoute(t *testing.T) {
	none := imagesOn()
	for _, test := range []struct {
		name, kubernetes string
		cluster          Cluster
		images           Images
		route, later     string
	}{
		{"within a minor", "1.33.4", clusterOf("3.5.0", "3.5.21"), none, "3.5.32", ""},
		{"by way of the minimum", "1.34.3", clusterOf("3.5.0", "3.5.21"), none, "3.5.32, then 3.6.11", ""},
		{"two minors", "1.37.0", clusterOf("3.5.0", "3.5.32"), none, "3.6.11, then 3.7.1", ""},
		{"from 3.4", "1.33.0", clusterOf("3.4.0", "3.4.3"), none, "3.5.32", ""},
		{"a release that fits stays", "1.34.3", clusterOf("3.6.0", "3.6.5"), imagesOn("3.6.12"), "", ""},
		{"a newer minor stays", "1.33.4", clusterOf("3.7.0", "3.7.4"), none, "", ""},
		{"an unknown minor stays", "1.37.0", clusterOf("3.8.0", "3.8.0"), none, "", ""},
		{"the newest image on the node", "1.34.3", clusterOf("3.5.0", "3.5.21"),
			imagesOn("3.5.32", "3.6.5", "3.6.12"), "3.5.32, then 3.6.12", ""},
		{"kubeadm's image on the node", "1.34.3", clusterOf("3.5.0", "3.5.32"), imagesOn("3.6.5"), "3.6.5", ""},
		{"an image too old to go on from", "1.37.0", clusterOf("3.5.0", "3.5.32"), imagesOn("3.6.5"), "3.6.11, then 3.7.1", ""},
		{"the image that most nodes have", "1.34.3", clusterOf("3.5.0", "3.5.32", "3.5.32", "3.5.32"),
			imagesOn("3.6.5", "3.6.5", "3.6.12"), "3.6.5", ""},
		{"the next patch", "1.34.3", clusterOf("3.5.0", "3.5.32"), without(none, "3.6.11"), "3.6.12", ""},
		{"kubeadm's patch at last", "1.34.3", clusterOf("3.5.0", "3.5.32"),
			without(none, "3.6.11", "3.6.12", "3.6.13", "3.6.14"), "3.6.5", ""},
		{"nothing can be pulled", "1.34.3", clusterOf("3.5.0", "3.5.32"),
			without(none, "3.6.11", "3.6.12", "3.6.13", "3.6.14", "3.6.5"), "3.6.11", ""},
		{"the first of three", "1.34.3", clusterOf("3.5.0", "3.5.21", "3.5.21", "3.5.21"), none, "3.5.32, then 3.6.11", "3.6.11"},
		{"the last of three", "1.34.3", clusterOf("3.5.0", "3.5.21", "3.5.32", "3.5.32"), none, "3.5.32, then 3.6.11", ""},
		{"a silent member", "1.34.3", clusterOf("3.5.0", "3.5.32", "3.5.32", "silent"), none, "3.6.11", "3.6.11"},
		{"another member's release", "1.34.3", clusterOf("3.5.0", "3.5.26", "3.6.12", "3.5.26"),
			imagesOn("3.6.13"), "3.6.12", ""},
		{"only others are behind", "1.34.3", clusterOf("3.5.0", "3.6.12", "3.5.32", "3.5.32"), none, "3.6.12", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			route := must(PlanRoute(v(test.kubernetes), test.cluster, test.images))
			if _, later := route.Split(test.cluster); route.String() != test.route || later.String() != test.later {
				t.Errorf("the route is %q and leaves %q for later; want %q and %q", route, later, test.route, test.later)
			}
		})
	}
	_, err := PlanRoute(v("1.34.3"), clusterOf("3.5.0", "stopped"), none)
	wantError(t, err, "does not say which version")
}

// The members take turns. Every move must pass the checks, and all must end where the first plan said.
func TestEveryMemberEndsWhereTheFirstPlanSaid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		minor := rapid.IntRange(4, 7).Draw(t, "minor")
		var members []string
		for range rapid.SampledFrom([]int{1, 3, 5}).Draw(t, "size") {
			members = append(members, release(3, minor, rapid.IntRange(0, 40).Draw(t, "patch")).String())
		}
		cluster := clusterOf(release(3, minor, 0).String(), members...)
		kubernetes := release(1, rapid.IntRange(29, 39).Draw(t, "kubernetes"), 0)
		images := imagesOn(rapid.SliceOf(rapid.SampledFrom([]string{"3.5.24", "3.5.33", "3.6.5", "3.6.12", "3.7.4"})).Draw(t, "images")...)
		first := must(PlanRoute(kubernetes, cluster, images))
		for turn := range len(first) * len(members) {
			for i := range cluster.Members {
				cluster.Members[i].Local = i == turn%len(members)
			}
			now, _ := must(PlanRoute(kubernetes, cluster, images)).Split(cluster)
			for _, next := range now {
				local, _ := cluster.Local()
				if findings := Check(cluster, local.Version, next); lint.HasError(findings) || !slices.Contains(first, next) {
					t.Fatalf("%v with the route %s: %s goes to %s: %v", members, first, local.Version, next, findings)
				}
				cluster = cluster.After(next)
			}
		}
		if left := must(PlanRoute(kubernetes, cluster, images)); len(left) > 0 || len(first) > 0 && !cluster.AllRun(first[len(first)-1]) {
			t.Fatalf("%v with the route %s: %q is left, and the members are %v", members, first, left, cluster.Members)
		}
	})
}
