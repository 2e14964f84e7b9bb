//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestClusterRestore has two of three members lose their data, and restores them as a person would over SSH.
func TestClusterRestore(t *testing.T) {
	const file = "/share/snapshot.db"
	cluster := lab.Start(t, threeOlderNodes)
	first, second, third := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	stage := func(name string, more ...string) []string {
		return append([]string{"etcd", "restore", file, "--stage", name}, more...)
	}
	first.Must("kubestep", "etcd", "snapshot", "/share/other.db")
	writeObject(t, first, "in-the-snapshot")
	first.Must("kubestep", "etcd", "snapshot", file)
	lastRevision := writeObject(t, first, "too-late")
	for _, node := range []*lab.Node{first, second} {
		node.MustSh("rm -rf /var/lib/etcd/member; pkill -KILL -x etcd")
	}

	change(t, third, exitRefused, stage("stop")...).finds("error", "etcd-restore-stage")
	change(t, third, exitUsage, stage("prepear")...)
	t.Log(third.Must(slices.Concat([]string{"kubestep"}, stage("prepare", "--yes"))...))
	id := change(t, third, exitDone, stage("prepare")...).Restore.ID
	change(t, first, exitRefused, "etcd", "restore", "/share/other.db", "--stage=prepare", "--restore-id", id).finds("error", "etcd-restore-mismatch")

	// The second node's operator forgets the ID.
	prepared := []string{change(t, first, exitDone, stage("prepare", "--restore-id", id)...).Restore.Prepared,
		change(t, second, exitDone, stage("prepare")...).Restore.Prepared}
	change(t, third, exitRefused, stage("stop", "--prepared", strings.Join(prepared, ","))...).finds("error", "etcd-restore-mismatch")
	change(t, second, exitDone, "rollback")
	prepared = nil
	for _, node := range cluster.Nodes {
		prepared = append(prepared, change(t, node, exitDone, stage("prepare", "--restore-id", id)...).Restore.Prepared)
	}

	stop := stage("stop", "--prepared", strings.Join(prepared, ","))
	change(t, second, exitDone, stop...)
	change(t, second, exitFailed, stage("replace")...).says("still runs on its old data")
	change(t, first, exitDone, stop...)
	run := third.StartKubestep(slices.Concat(stop, unattended)...)
	run.WaitForOutput("stopping")
	third.Reboot()
	change(t, third, exitDone, stop...)
	for _, node := range cluster.Nodes {
		change(t, node, exitDone, stage("replace")...)
	}
	killAndRepeat(t, first, "starting kube-apiserver", stage("start")...)
	for _, node := range cluster.Nodes {
		change(t, node, exitDone, stage("start")...)
		wantOnlyFourManifests(node)
		node.MustSh("kubectl --server=https://" + node.APIServer() + " get configmap in-the-snapshot; ! kubectl get configmap too-late")
	}
	cluster.WaitHealthy()
	third.MustSh("test -s /var/lib/etcd/kubestep-restore-*/old-member/snap/db; kubestep status")
	if revision := writeObject(t, second, "afterwards"); revision <= lastRevision {
		t.Errorf("the revision has gone from %d to %d", lastRevision, revision)
	}
}
