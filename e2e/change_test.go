//go:build e2e

package e2e_test

import (
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// applyHandEdits gives the API server's manifest comments, quotes, an audit log and an unusual mode.
func applyHandEdits(t *testing.T, node *lab.Node) {
	node.WriteFile("/etc/kubernetes/audit/policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [create]}]\n")
	edited := strings.NewReplacer(
		"    image: registry.k8s.io/kube-apiserver:v1.34.0\n", `    # Keep a month.
    - --audit-policy-file=/etc/kubernetes/audit/policy.yaml
    - --audit-log-path=/var/log/kubernetes/audit.log
    - --max-requests-inflight
    - "800"
    # image: registry.k8s.io/kube-apiserver:v1.33.4
    image: "registry.k8s.io/kube-apiserver:v1.34.0"  # one node at a time
`,
		"    volumeMounts:\n", "    volumeMounts:\n    - {name: policy, mountPath: /etc/kubernetes/audit}\n    - {name: log, mountPath: /var/log/kubernetes}\n",
		"  volumes:\n", "  volumes:\n  - {name: policy, hostPath: {path: /etc/kubernetes/audit}}\n  - {name: log, hostPath: {path: /var/log/kubernetes, type: DirectoryOrCreate}}\n",
	).Replace(node.ReadFile(lab.Manifest("kube-apiserver")))
	node.Must("chmod", "640", lab.Manifest(apiServer))

	node.WriteFile("/root/new.yaml", strings.Replace(edited, "--audit-log-path", "--audit-log-pth", 1))
	change(t, node, exitRefused, "apply", "/root/new.yaml").finds("error", "flag-unknown")
	node.WriteFile("/root/new.yaml", edited)
	change(t, node, exitDone, "apply", "/root/new.yaml").results("apiserver done").finds("warning", "kubeadm-hand-edit")
	node.MustSh("cmp /root/new.yaml /etc/kubernetes/manifests/kube-apiserver.yaml; test -s /var/log/kubernetes/audit.log")
}

func editWith(t *testing.T, node *lab.Node, code int, script string) answer {
	t.Helper()
	return readAnswer(t, node.Run(append([]string{"env", "EDITOR=sed -i '" + script + "'", "kubestep", "edit", scheduler}, unattended...)...), code)
}

func editAndRepair(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	running := node.Running(scheduler)
	a := editWith(t, node, exitDone, "1i # only a comment").results("scheduler done")
	if a.Steps[0].Action != "write" || node.Running(scheduler).ID != running.ID {
		t.Errorf("a comment restarted the pod: %v", a.result)
	}
	editWith(t, node, exitRefused, "s/--leader-elect=/--leader-elekt=/").finds("error", "flag-unknown").says("Your edit is kept")

	// The same typo made by hand takes the pod down, and an edit brings it back.
	node.MustSh("sed -i --follow-symlinks s/--leader-elect=/--leader-elekt=/ " + lab.Manifest(scheduler) + "; touch -h " + lab.Manifest(scheduler))
	node.Eventually("! pgrep -x kube-scheduler")
	editWith(t, node, exitDone, "s/--leader-elekt=/--leader-elect=/").results("scheduler done").finds("info", "component-down")
}

// anotherPod adds a second scheduler whose UID is frozen, restarts it, and takes it away again.
func anotherPod(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	node.WriteFile("/root/second.yaml", strings.NewReplacer(
		"\n  name: kube-scheduler\n", "\n  name: second-scheduler\n  uid: 0123456789abcdef0123456789abcdef\n",
		"--leader-elect=true", "--leader-elect=false\n    - --secure-port=10269", "10259", "10269", "component: kube-scheduler", "component: second",
	).Replace(node.ReadFile(lab.Manifest(scheduler))))
	added := change(t, node, exitDone, "apply", "/root/second.yaml").results("second-scheduler done")
	first := node.Running("second-scheduler")
	change(t, node, exitDone, "restart", "second-scheduler").results("second-scheduler done")
	if node.Running("second-scheduler").ID == first.ID {
		t.Error("restart left the container running")
	}
	change(t, node, exitDone, "rollback", added.Run).results("second-scheduler done")
	if left := node.Containers("second-scheduler"); len(left) > 0 {
		t.Errorf("the pod outlived its manifest: %v", left)
	}
	wantManifests(t, node, before)
}

func hooks(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	change(t, node, exitRefused, "restart", scheduler, "--before-step=echo not now; false").results("scheduler skipped").says("not now")
	change(t, node, exitRefused, "restart", scheduler, "--before-step=sleep 60", "--hook-timeout=200ms").says("did not end within")

	const record = `echo "$KUBESTEP_ACTION $KUBESTEP_COMPONENT $KUBESTEP_RESULT" >>/root/hooks`
	change(t, node, exitDone, "restart", scheduler, "--before-step="+record, "--after-step="+record)
	if got, want := node.ReadFile("/root/hooks"), "restart kube-scheduler planned\nrestart kube-scheduler done\n"; got != want {
		t.Errorf("the hooks saw %q, want %q", got, want)
	}
}

func withoutJournal(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	program := node.MustSh("command -v kubestep")
	result := node.Run(append([]string{"env", "PATH=/nowhere", program, "restart", scheduler}, unattended...)...)
	readAnswer(t, result, exitDone).results("scheduler done").says("journal cannot be read")
}

func fullDisk(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	node.MustSh("mkdir /root/small; mount -t tmpfs -o size=1m tmpfs /root/small")
	defer node.MustSh("umount /root/small")
	args := []string{"upgrade", "--to=1.34.3", "--component=kube-scheduler", "--state-dir=/root/small"}
	change(t, node, exitRefused, args...).finds("error", "disk-space")
	change(t, node, exitUndone, append(args, "--renew-certs=false", "--skip-check=disk-space", "--before-step=cat /dev/zero >/root/small/fill; true")...).says("no space left")
	wantManifests(t, node, before)
}
