//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestThreeNodes needs the whole machine. Its file sorts late, so that the unit tests are over when it starts.
func TestThreeNodes(t *testing.T) {
	runScenarios(t, lab.Start(t, lab.Options{Version: "1.33.4", Nodes: 3, Etcd: "3.5.32", Once: true}),
		scenario{"1.33 to 1.34 with etcd", upgradesThreeNodes},
		scenario{"Ansible", withAnsible},
		scenario{"one member down", refusesWithMemberDown},
	)
}

func upgradesThreeNodes(t *testing.T, cluster *lab.Cluster, first *lab.Node) {
	second, third := cluster.Nodes[1].With(t), cluster.Nodes[2].With(t)
	graceful := slices.Concat([]string{"upgrade", "--to=1.34.0", "--etcd=3.6.12"}, unattended)
	args := slices.Concat(graceful, []string{"--drain=2s"}) // spares two of the nodes their API server's 30 s of grace
	pods := []string{"etcd done", "apiserver done", "controller-manager done", "scheduler done"}
	change(t, first, 3, "upgrade", "--to=1.34.0", "--component=kube-scheduler").finds("error", "skew-controller")
	load := first.StartLoad(first.APIServer(), second.APIServer(), third.APIServer())

	// Of two that start at once, one runs and the other is told which.
	runs := []*lab.Process{first.StartKubestep(args...), second.StartKubestep(args...)}
	for !runs[0].Exited() && !runs[1].Exited() {
		third.Must("sleep", "0.1")
	}
	winner, loser := first, second
	if runs[0].Exited() {
		winner, loser = second, first
		slices.Reverse(runs)
	}
	if refused := readAnswer(t, runs[1].Wait(), 6); !strings.Contains(refused.Error, winner.Name) {
		t.Errorf("it does not name %s: %v", winner.Name, refused.result)
	}
	queued := loser.StartKubestep(append(args, "--wait")...)
	a := readAnswer(t, runs[0].Wait(), 0).results(pods...).finds("info", "etcd-no-return")
	if len(a.Owed) == 0 || !slices.Equal(a.Owed[0].Nodes, []string{loser.Name, third.Name}) {
		t.Errorf("it does not list the other nodes as owed: %v", a.result)
	}
	if a := readAnswer(t, queued.Wait(), 0).results(pods...); strings.Count(a.result.Stderr, "waiting: "+winner.Name) != 1 {
		t.Errorf("want it said once whom it waits for: %v", a.result)
	}
	wantInKubeadmConfig(t, first, "kubernetesVersion: v1.33.4")

	readAnswer(t, third.Kubestep(graceful...), 0).results(append(pods, "kubeadm-config done")...).finds("warning", "etcd-no-return")
	wantNoWriteLost(t, load)
	wantInKubeadmConfig(t, first, "kubernetesVersion: v1.34.0")
	wantInKubeadmConfig(t, first, "imageTag: 3.6.12-0")
	for _, node := range cluster.Nodes {
		node.With(t).RequireKubernetes("1.34.0")
		wantEtcd(t, node.With(t), "3.6.12")
	}
}

func refusesWithMemberDown(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	node.Must("kubestep", "etcd", "snapshot", "/root/etcd.db")
	restore(t, node, 3, "/root/etcd.db").finds("error", "etcd-restore-several-members").says("etcdutl snapshot restore")

	cluster.Nodes[2].With(t).PowerOff()
	node.Eventually("kubectl --request-timeout=2s create configmap quorum --dry-run=server")
	before := manifestsOf(node)
	change(t, node, 3, "upgrade", "--etcd=3.7.4", "--fix").finds("error", "etcd-quorum").finds("error", "apiserver-unhealthy")
	wantManifests(t, node, before)
}
