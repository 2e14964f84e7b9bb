//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

func TestThreeNodes(t *testing.T) {
	runIsolated(t, lab.Options{Version: "1.33.4", Nodes: 3, Etcd: "3.5.32", Once: true},
		scenario{"1.33 to 1.34 with etcd", upgradesThreeNodes})
	runShared(t, threeNodes, nil,
		scenario{"Ansible in check mode", withAnsible(ansibleChecks)},
		scenario{"Ansible stops at a refused plan", withAnsible(ansibleStopsAtAPlan)},
		scenario{"Ansible stops at a failed node", withAnsible(ansibleStopsAtAFailure)},
		scenario{"one member down", refusesWithMemberDown},
		scenario{"Ansible upgrades", withAnsible(ansibleUpgrades)},
	)
	runIsolated(t, threeNodes, scenario{"resumed etcd step", resumedEtcdStepChecksQuorum})
}

func upgradesThreeNodes(t *testing.T, cluster *lab.Cluster, first *lab.Node) {
	second, third := cluster.Nodes[1], cluster.Nodes[2]
	args := slices.Concat([]string{"upgrade", "--to=1.34.0", "--etcd=3.6.12"}, unattended)
	pods := []string{"etcd done", "apiserver done", "controller-manager done", "scheduler done"}
	change(t, first, exitRefused, "upgrade", "--to=1.34.0", "--component=kube-scheduler").finds("error", "skew-controller")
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
	if refused := readAnswer(t, runs[1].Wait(), exitLocked); !strings.Contains(refused.Error, winner.Name) {
		t.Errorf("it does not name %s: %v", winner.Name, refused.result)
	}
	queued := loser.StartKubestep(append(args, "--wait")...)
	a := readAnswer(t, runs[0].Wait(), exitDone).results(pods...).finds("info", "etcd-no-return")
	if len(a.Owed) == 0 || !slices.Equal(a.Owed[0].Nodes, []string{loser.Name, third.Name}) {
		t.Errorf("it does not list the other nodes in its next steps: %v", a.result)
	}
	if a := readAnswer(t, queued.Wait(), exitDone).results(pods...); strings.Count(a.result.Stderr, "waiting: "+winner.Name) != 1 {
		t.Errorf("want it said once whom it waits for: %v", a.result)
	}
	wantInKubeadmConfig(t, first, "kubernetesVersion: v1.33.4")

	readAnswer(t, third.Kubestep(args...), exitDone).results(append(pods, "kubeadm-config done")...).finds("warning", "etcd-no-return")
	wantNoWriteLost(t, load)
	wantInKubeadmConfig(t, first, "kubernetesVersion: v1.34.0")
	wantEtcdPin(t, first, "")
	for _, node := range cluster.Nodes {
		node.RequireKubernetes("1.34.0")
		wantVersion(t, node, "etcd", "3.6.12")
	}
}

func refusesWithMemberDown(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	node.Must("kubestep", "etcd", "snapshot", "/root/etcd.db")
	restore(t, node, exitRefused, "/root/etcd.db").finds("error", "etcd-restore-several-members").says("--stage prepare")

	cluster.Nodes[2].PowerOff()
	node.Eventually("kubectl --request-timeout=2s create configmap quorum --dry-run=server")
	before := manifestsOf(node)
	change(t, node, exitRefused, "upgrade", "--etcd=3.6.12").finds("error", "etcd-quorum").finds("error", "apiserver-unhealthy")
	wantManifests(t, node, before)
	cluster.Nodes[2].PowerOn()
	cluster.WaitReady()
}

// The run is killed before it has touched etcd, and another member stops before it is resumed.
func resumedEtcdStepChecksQuorum(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	args, member := []string{"upgrade", "--etcd=3.6.12"}, node.Running("etcd")
	run := node.StartKubestep(slices.Concat(args, unattended)...)
	run.WaitForOutput("stopping kube-apiserver")
	kill(t, run)
	const listSnapshots = "sha256sum /var/lib/kubestep/runs/1/*.db"
	firstSnapshot := node.MustSh(listSnapshots)

	peer := cluster.Nodes[2]
	peer.Must("systemctl", "stop", "kubelet")
	peer.Kill("etcd")
	node.Eventually("kubectl --server=https://" + cluster.Nodes[1].APIServer() + " --request-timeout=2s get namespaces")
	result := node.Kubestep(slices.Concat(args, unattended)...)
	if running := node.Containers("etcd"); len(running) != 1 || running[0].ID != member.ID {
		t.Fatalf("the local member was stopped while another was down: %v", result)
	}
	readAnswer(t, result, exitRefused).finds("error", "etcd-quorum")

	peer.Must("systemctl", "start", "kubelet")
	peer.WaitHealthy()
	peer.Must("kubectl", "--server=https://"+peer.APIServer(), "create", "configmap", "since")
	if a := change(t, node, exitDone, args...); a.Resumes != "1" {
		t.Errorf("want run 1 resumed: %v", a.result)
	}
	wantVersion(t, node, "etcd", "3.6.12")
	if node.MustSh(listSnapshots) == firstSnapshot {
		t.Error("the resumed step kept its first snapshot, which lacks the writes made since")
	}
}
