//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"kubestep/e2e/lab"
)

const kubeletPath = "/usr/local/bin/kubelet"

func wantKubelet(t *testing.T, asking *lab.Node, name, version, status string) {
	t.Helper()
	if fields := strings.Fields(asking.Must("kubectl", "get", "node", name, "--no-headers")); fields[1] != status || fields[4] != "v"+version {
		t.Errorf("want %s to be %s at %s, but it is %q", name, status, version, fields)
	}
}

func TestKubelet(t *testing.T) {
	const pod = `apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  nodeName: cp1
  terminationGracePeriodSeconds: 1
  containers: [{name: web, image: "registry.k8s.io/pause:3.10"}]
`
	cluster := lab.Start(t, olderNode)
	node, newer := cluster.Nodes[0], lab.KubeProgram(t, "1.34.0", "kubelet")
	change(t, node, exitDone, "kubelet").results("kubelet unchanged")
	change(t, node, exitRefused, "kubelet", "--binary", newer).finds("error", "skew-kubelet")
	change(t, node, exitRefused, "kubelet", "--binary", newer+"t").finds("error", "kubelet-unusable")

	node.WriteFile("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--register-schedulable=true\n")
	node.Must("systemctl", "restart", "kubelet")
	change(t, node, exitDone, "upgrade", "--to=1.34.3", unrehearsed, withoutStandIn).finds("warning", "kubelet-flag-removed").
		says("the kubelet, which has just started")
	change(t, node, exitRefused, "kubelet", "--binary", newer).finds("error", "kubelet-flag-removed")
	node.WriteFile("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pod=5\n")
	change(t, node, exitRefused, "kubelet", "--binary", newer).finds("error", "kubelet-rejects").says("--max-pod")
	node.Must("rm", "/etc/default/kubelet")

	// A package replaces the binary under the running kubelet. This one passes every check, and then exits.
	node.WriteFile("/root/pod.yaml", pod)
	node.MustSh(`kubectl apply -f /root/pod.yaml; kubectl wait --for=condition=Ready pod/web
		kubectl create poddisruptionbudget web --selector app=web --min-available 1
		printf '#!/bin/sh\ncase "$*" in *--version|*--lock-file*) exec ` + newer + ` "$@";; esac\necho no such cgroup; exit 1\n' >/root/broken
		chmod +x /root/broken; mv /root/broken ` + kubeletPath)
	change(t, node, exitRefused, "kubelet").finds("error", "drain-blocked").says("default/web", "--delete-unmanaged-pods")
	change(t, node, exitUndone, "kubelet", "--delete-unmanaged-pods", "--timeout=5s").
		results("drain rolled-back", "kubelet skipped", "uncordon skipped").says("disruption budget")
	node.Must("kubectl", "delete", "poddisruptionbudget", "web")
	before := node.Running("etcd").ID
	change(t, node, exitUndone, "kubelet", "--delete-unmanaged-pods").
		results("drain rolled-back", "kubelet rolled-back", "uncordon skipped").says("no such cgroup", "failed-kubelet")
	if wantKubelet(t, node, "cp1", "1.33.4", "Ready"); node.Running("etcd").ID != before {
		t.Error("a kubelet that never started has cost etcd a restart")
	}

	change(t, node, exitDone, "kubelet").finds("warning", "kubelet-run-failed").says("failed-kubelet")

	node.MustSh("cp " + newer + " /root/new; mv /root/new " + kubeletPath)
	load := node.StartLoad()
	run := node.StartKubestep(slices.Concat([]string{"kubelet"}, unattended)...)
	run.WaitForOutput("waiting for the kubelet to replace")
	run.Signal(syscall.SIGKILL)
	run.Wait()
	a := change(t, node, exitDone, "kubelet").results("drain done", "kubelet done", "uncordon done")
	wantNoWriteLost(t, load)
	wantSnapshot(t, node, a.step("kubelet").Snapshot)
	if wantKubelet(t, node, "cp1", "1.34.0", "Ready"); node.Running("etcd").ID == before {
		t.Error("etcd's old pod was proved in place of the new one")
	}
	change(t, node, exitRefused, "rollback").says("kubestep kubelet --binary")

	before = node.Running("etcd").ID
	change(t, node, exitDone, "kubelet", "--binary", lab.KubeProgram(t, "1.34.3", "kubelet")).results("kubelet done")
	if wantKubelet(t, node, "cp1", "1.34.3", "Ready"); node.Running("etcd").ID != before {
		t.Error("a patch has restarted etcd")
	}

	node.Must("kubectl", "cordon", "cp1")
	change(t, node, exitDone, "kubelet", "--binary", runDirectory(a.Run)+"/2-before/kubelet").results("drain done", "kubelet done")
	wantKubelet(t, node, "cp1", "1.33.4", "Ready,SchedulingDisabled")

	// The control plane outlives a kubelet that has been stopped, so a minor still needs its snapshot.
	node.Must("systemctl", "stop", "kubelet")
	before = node.Running("etcd").ID
	a = change(t, node, exitDone, "kubelet", "--binary", newer).results("kubelet done").says("no kubelet is running")
	if wantSnapshot(t, node, a.step("kubelet").Snapshot); node.Running("etcd").ID == before {
		t.Error("etcd's old pod was proved in place of the new one")
	}

	// A reboot during the drain starts the kubelet that is installed.
	node.MustSh(`kubectl uncordon cp1; kubectl apply -f /root/pod.yaml; kubectl wait --for=condition=Ready pod/web
		kubectl create poddisruptionbudget web --selector app=web --min-available 1
		cp ` + lab.KubeProgram(t, "1.33.4", "kubelet") + " /root/new; mv /root/new " + kubeletPath)
	run = node.StartKubestep(slices.Concat([]string{"kubelet", "--delete-unmanaged-pods"}, unattended)...)
	run.WaitForOutput("evicting")
	node.Reboot()
	node.Eventually("kubectl delete --ignore-not-found poddisruptionbudget web")
	a = change(t, node, exitDone, "kubelet", "--delete-unmanaged-pods").results("drain done", "kubelet done", "uncordon done")
	node.MustSh("cmp " + newer + " " + runDirectory(a.Run) + "/2-before/kubelet")
	wantKubelet(t, node, "cp1", "1.33.4", "Ready")

	node.Replace(lab.Manifest(scheduler), "--leader-elect=true", "--no-such-flag")
	node.Eventually("! pgrep -x kube-scheduler")
	change(t, node, exitRefused, "kubelet").finds("error", "kubelet-not-ready")
}
