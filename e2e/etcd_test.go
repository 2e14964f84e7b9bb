//go:build e2e

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestEtcd starts from the manifest of kubeadm 1.33, with two flags that etcd 3.7 drops.
func TestEtcd(t *testing.T) {
	runIsolated(t, lab.Options{Version: "1.33.4", Etcd: "3.5.21", Once: true}, scenario{"refusals and the route", etcdRefusalsAndRoute})
	runShared(t, olderNode, nil,
		scenario{"failure before the point of no return", etcdFailsEarly},
		scenario{"3.5 to 3.6 to 3.7", etcdUpgradesTwice},
	)
	runIsolated(t, olderNode,
		scenario{"one exit after the point of no return", etcdExitsOnceLate},
		scenario{"failure after the point of no return", etcdFailsLate},
	)
}

func etcdRefusalsAndRoute(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	change(t, node, exitRefused, "upgrade", "--etcd=3.6.12").finds("error", "etcd-minimum-patch")
	change(t, node, exitRefused, "upgrade", "--etcd=3.7.4", "--fix").finds("error", "etcd-minor-skipped")
	change(t, node, exitDone, "plan", "--to=1.34.3").finds("warning", "etcd-behind")
	wantManifests(t, node, before)

	// This registry lacks both preferred patches.
	for _, version := range []string{"3.5.33", "3.6.12"} {
		cluster.Image(lab.OpenRegistry+"/k8s/etcd:"+version+"-0", lab.Source("etcd:"+strings.Replace(version, "33", "32", 1)+"-0"))
	}
	cluster.Image(lab.OpenRegistry+"/k8s/kube-apiserver:v1.34.3", "kube-apiserver:v1.34.3")
	change(t, node, exitDone, "plan", "--to=1.34.3", "--component=kube-apiserver", "--etcd=auto", "--pull",
		"--image-repository="+lab.OpenRegistry+"/k8s").route("3.5.33", "3.6.12")

	load := node.StartLoad()
	a := change(t, node, exitDone, "upgrade", "--to=1.34.3", "--etcd=auto").route("3.5.32", "3.6.12").
		results("etcd done", "etcd done", "apiserver done", "controller-manager done", "scheduler done", "kubeadm-config done")
	wantNoWriteLost(t, load)
	if starts := strings.Count(a.result.Stderr, "starting kube-apiserver"); starts != 1 {
		t.Errorf("the API server was started %d times, want one outage", starts)
	}
	wantVersion(t, node, "etcd", "3.6.12")
	wantEtcdPin(t, node, "")
	if again := change(t, node, exitDone, "upgrade", "--to=1.34.3", "--etcd=auto").route(); again.Changed {
		t.Errorf("a second run changed something: %v", again.result)
	}
}

func etcdFailsEarly(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	cluster.Image("registry.k8s.io/etcd:3.6.99-0", lab.Crash)
	before := manifestsOf(node)
	change(t, node, exitUndone, "upgrade", unrehearsed, "--etcd=3.6.99").results("etcd rolled-back", "kubeadm-config skipped").says(lab.CrashMessage)
	wantManifests(t, node, before)
	wantVersion(t, node, "etcd", "3.5.32")
	node.Must("kubectl", "get", "--raw=/readyz")
}

// passPointOfNoReturn returns a run whose new etcd has raised the cluster's version, and is still being watched.
func passPointOfNoReturn(node *lab.Node) *lab.Process {
	run := node.StartKubestep(slices.Concat([]string{"upgrade", "--etcd=3.6.12"}, unattended)...)
	run.WaitForOutput("starting kube-apiserver")
	return run
}

func etcdExitsOnceLate(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	run := passPointOfNoReturn(node)
	node.Kill("etcd")
	readAnswer(t, run.Wait(), exitDone).results("etcd done", "kubeadm-config done").says("exited with code 137")
	wantVersion(t, node, "etcd", "3.6.12")
	wantOnlyFourManifests(node)
	node.Must("kubectl", "get", "--raw=/readyz")
}

// The image's tag is moved before etcd is killed, so that every container after the first one crashes.
func etcdFailsLate(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	run := passPointOfNoReturn(node)
	cluster.Image("registry.k8s.io/etcd:3.6.12-0", lab.Crash)
	node.Kill("etcd")
	a := readAnswer(t, run.Wait(), exitFailed).results("etcd failed", "kubeadm-config skipped").finds("warning", "etcd-no-return")
	if !strings.Contains(a.Hint, "kubestep etcd restore "+a.Steps[0].Snapshot) {
		t.Errorf("the hint does not name the snapshot to restore: %v", a.result)
	}
	node.MustSh("grep -q etcd:3.6.12 " + lab.Manifest("etcd") + "; ! grep -r kubestep /etc/kubernetes/manifests")
	change(t, node, exitRefused, "rollback").finds("error", "etcd-downgrade").says("kubestep etcd restore")

	restore(t, node, exitDone, a.Steps[0].Snapshot).results("etcd done", "controller-manager done", "scheduler done")
	wantVersion(t, node, "etcd", "3.5.32")
	wantRestoreToResume(t, node, 2)
}

func restore(t *testing.T, node *lab.Node, code int, file string) answer {
	t.Helper()
	return readAnswer(t, node.Kubestep(append([]string{"etcd", "restore", file}, unattended...)...), code)
}

func etcdUpgradesTwice(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	load := node.StartLoad()
	change(t, node, exitDone, "upgrade", "--etcd=3.6.12", "--to=1.34.3", "--component=kube-apiserver").
		results("etcd done", "apiserver done", "kubeadm-config done")
	change(t, node, exitRefused, "upgrade", "--etcd=3.7.4").finds("error", "flag-removed")
	change(t, node, exitDone, "upgrade", "--etcd=3.7.4", "--fix").results("etcd done", "kubeadm-config done")
	wantNoWriteLost(t, load)
	wantVersion(t, node, "etcd", "3.7.4")
	node.Must("grep", "-q", "feature-gates=InitialCorruptCheck=true", lab.Manifest("etcd"))
	wantRestoreToResume(t, node, 1)
}

// wantRestoreToResume kills a restore and runs it again. restores counts this one and the node's earlier ones:
// each raises the revision by a billion and keeps the data that it replaced.
func wantRestoreToResume(t *testing.T, node *lab.Node, restores int) {
	node.MustSh(`kubectl create configmap precious; kubestep etcd snapshot /root/etcd.db; kubectl delete configmap precious
		test "$(stat -c %a /root/etcd.db)" = 600; head -c 100000 /root/etcd.db >/root/truncated.db`)
	running := node.Running("etcd")
	restore(t, node, exitRefused, "/root/truncated.db").finds("error", "etcd-snapshot-invalid")
	if node.Running("etcd").ID != running.ID {
		t.Fatal("a refusal restarted etcd")
	}

	run := node.StartKubestep(append([]string{"etcd", "restore", "/root/etcd.db"}, unattended...)...)
	run.WaitForOutput("stopping etcd")
	kill(t, run)
	restore(t, node, exitDone, "/root/etcd.db").results("etcd done", "controller-manager done", "scheduler done")
	node.MustSh(fmt.Sprintf(`kubectl get configmap precious
		test "$(kubectl create configmap later -o jsonpath={.metadata.resourceVersion})" -gt %[1]d000000000
		test "$(ls -d /var/lib/etcd/kubestep-restore-*/old-member/snap/db | wc -l)" = %[1]d`, restores))
}
