//go:build e2e

package e2e_test

import (
	"strconv"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestEtcdData holds the commands that could leave etcd gone, empty or out of date.
func TestEtcdData(t *testing.T) {
	runShared(t, oneNode, nil,
		scenario{"mistyped directory", mistypedDataDirectory},
		scenario{"stale copy", staleDataDirectory},
		scenario{"real moves", movedDataDirectory},
	)
	runIsolated(t, oneNode, scenario{"rollback of a repair", rollbackKeepsEtcdManifest})
}

// writeObject creates a ConfigMap, and returns the revision at which etcd stored it.
func writeObject(t *testing.T, node *lab.Node, name string) int64 {
	t.Helper()
	version := node.Must("kubectl", "create", "configmap", name, "-o", "jsonpath={.metadata.resourceVersion}")
	revision, err := strconv.ParseInt(version, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return revision
}

// wantObjectKept checks that an object from writeObject is still there, and that the revision has not fallen.
func wantObjectKept(t *testing.T, node *lab.Node, name string, revision int64) {
	t.Helper()
	node.Eventually("kubectl get --raw=/readyz")
	if got := node.Run("kubectl", "get", "configmap", name); got.Code != 0 {
		t.Errorf("an acknowledged write is lost: %v", got)
	}
	if now := writeObject(t, node, name+"-later"); now <= revision {
		t.Errorf("the revision fell from %d to %d", revision, now)
	}
}

func restoreIsFinal(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.Must("kubestep", "etcd", "snapshot", "/root/final.db")
	run := node.StartKubestep("etcd", "restore", "/root/final.db", "--yes", "--settle=20s", "-o", "json")
	run.WaitForOutput("settling")
	revision := writeObject(t, node, "after-the-restore")
	node.Kill(apiServer)
	if run.Exited() {
		t.Fatalf("the run ended before the API server was killed: %v", run.Wait())
	}
	a := readAnswer(t, run.Wait(), exitDone, exitUndone, exitFailed)
	wantObjectKept(t, node, "after-the-restore", revision)
	if got := a.step("etcd").Result; got != "done" {
		t.Errorf("the restore is reported as %s, want done: %v", got, a.result)
	}
	node.WaitHealthy()
}

// etcdManifestFor writes a copy of one of etcd's manifests with another hostPath for the data, and returns its path.
func etcdManifestFor(t *testing.T, node *lab.Node, source, from, to string) string {
	t.Helper()
	const path = "/root/new-etcd.yaml"
	node.WriteFile(path, node.ReadFile(source))
	node.Replace(path, "path: "+from+"\n", "path: "+to+"\n")
	return path
}

// wantEtcdUntouched runs a command that must be refused under a rule before it changes anything.
func wantEtcdUntouched(t *testing.T, node *lab.Node, rule string, args ...string) answer {
	t.Helper()
	before, member := manifestsOf(node), node.Running("etcd")
	a := change(t, node, exitRefused, args...).finds("error", rule)
	wantManifests(t, node, before)
	if node.Running("etcd").ID != member.ID {
		t.Fatalf("a refusal restarted etcd: %v", a.result)
	}
	return a
}

func mistypedDataDirectory(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	file := etcdManifestFor(t, node, lab.Manifest("etcd"), "/var/lib/etcd", "/var/lib/ectd")
	// An empty cluster accepts this kubeconfig too, so no check after the write would notice the loss.
	wantEtcdUntouched(t, node, "etcd-data-directory", "apply", file, "--kubeconfig=/etc/kubernetes/super-admin.conf")
	node.Must("test", "!", "-e", "/var/lib/ectd")
}

func staleDataDirectory(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.Must("cp", "-a", "/var/lib/etcd", "/var/lib/etcd-copy")
	writeObject(t, node, "after-the-copy")
	file := etcdManifestFor(t, node, lab.Manifest("etcd"), "/var/lib/etcd", "/var/lib/etcd-copy")
	wantEtcdUntouched(t, node, "etcd-data-directory", "apply", file)
}

// The move with etcd stopped comes first, because the lab's /var/lib/etcd is a mount point and cannot be renamed.
func movedDataDirectory(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	revision := writeObject(t, node, "before-the-first-move")
	stopEtcd(node, "/root/etcd.yaml")
	node.MustSh("mkdir -p -m 700 /data/first; mv /var/lib/etcd/member /data/first/")
	file := etcdManifestFor(t, node, "/root/etcd.yaml", "/var/lib/etcd", "/data/first")
	change(t, node, exitDone, "apply", file).results("etcd done")
	wantObjectKept(t, node, "before-the-first-move", revision)

	node.WaitHealthy()
	node.Must("mv", "/data/first", "/data/second")
	revision = writeObject(t, node, "after-the-second-move")
	file = etcdManifestFor(t, node, lab.Manifest("etcd"), "/data/first", "/data/second")
	change(t, node, exitDone, "apply", file).results("etcd done")
	wantObjectKept(t, node, "after-the-second-move", revision)

	wantEtcdUntouched(t, node, "etcd-data-directory", "rollback", "--kubeconfig=/etc/kubernetes/super-admin.conf")
}

// stopEtcd moves etcd's manifest out of the kubelet's sight, and waits for the member's process to end.
func stopEtcd(node *lab.Node, copyPath string) {
	member := node.Running("etcd")
	node.Must("mv", lab.Manifest("etcd"), copyPath)
	node.Eventually("test ! -e /proc/" + strconv.Itoa(member.PID))
}

func rollbackKeepsEtcdManifest(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	stopEtcd(node, "/root/etcd.yaml")
	change(t, node, exitDone, "apply", "/root/etcd.yaml").results("etcd done")
	a := wantEtcdUntouched(t, node, "component-removal", "rollback")
	if hint := a.finding("error", "component-removal").Hint; !strings.Contains(hint, "--allow-component-removal") {
		t.Errorf("the hint does not name the flag that gives consent: %s", hint)
	}
	node.Must("kubectl", "get", "--raw=/readyz")

	change(t, node, exitDone, "rollback", "--allow-component-removal").results("etcd done")
	node.Must("test", "!", "-e", lab.Manifest("etcd"))
}
