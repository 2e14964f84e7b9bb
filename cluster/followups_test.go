package cluster

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/cluster/skew"
	"kubestep/manifest"
)

func TestFollowUps(t *testing.T) {
	old, target := v("1.33.4"), v("1.34.3")
	inv := &Inventory{Nodes: []Node{
		{Name: "cp1", ControlPlane: true, Kubelet: old}, {Name: "cp2", ControlPlane: true, Kubelet: old},
		{Name: "cp3", ControlPlane: true, Kubelet: old}, {Name: "w1", Kubelet: old},
	}}
	set := func(version manifest.Version, localOnly bool, nodes ...string) {
		for _, node := range nodes {
			inv.Override(skew.Member{Component: manifest.APIServer, Node: node, Version: version},
				skew.Member{Component: manifest.Scheduler, Node: node, Version: version, LocalOnly: localOnly})
		}
	}
	want := func(tasks ...string) {
		t.Helper()
		var got []string
		for _, task := range inv.FollowUps(target) {
			got = append(got, fmt.Sprint(task.Nodes, " ", task.Commands[min(1, len(task.Commands)-1)]))
		}
		if diff := cmp.Diff(tasks, got); diff != "" {
			t.Error(diff)
		}
	}
	const upgrade, finish = "[cp2 cp3] kubestep upgrade --to 1.34.3", "[cp1 cp2 cp3] kubestep finish"
	const kubelets, workers = "[cp1 cp2 cp3] kubestep kubelet", "[w1] kubestep finish"

	set(old, true, "cp2", "cp3")
	set(target, true, "cp1")
	want(upgrade, finish, kubelets, workers)

	set(target, false, "cp1") // one node's load balancer is taken to be every node's
	want(upgrade+" --component kube-apiserver", upgrade, finish, kubelets, workers)

	set(old, true, "cp2", "cp3")
	set(target, true, "cp1")
	inv.Override(skew.Member{Component: manifest.Etcd, Node: "cp1", Version: v("3.6.12-0")},
		skew.Member{Component: manifest.Etcd, Node: "cp2", Version: v("3.5.32-0")})
	want(upgrade+" --etcd 3.6.12", finish, kubelets, workers)

	set(target, true, "cp2")
	set(v("1.34.4"), true, "cp3")
	want()

	set(target, true, "cp2", "cp3")
	inv.Nodes[0].Finished = target
	want("[cp2 cp3] kubestep finish", kubelets, workers)

	for i := range inv.Nodes {
		inv.Nodes[i].Kubelet = target
	}
	want()
}
