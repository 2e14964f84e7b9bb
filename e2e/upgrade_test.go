//go:build e2e

package e2e_test

import (
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestOneNode holds the scenarios on Kubernetes 1.34 that TestPromises leaves out.
func TestOneNode(t *testing.T) {
	runShared(t, oneNode, linkSchedulerManifest,
		scenario{"failure in the journal", failureInJournal},
		scenario{"another pod", anotherPod},
		scenario{"hooks", hooks},
		scenario{"no journal", withoutJournal},
		scenario{"full disk", fullDisk},
		scenario{"lint", lintOnANode},
		scenario{"log", logsWithoutSecrets},
		scenario{"unfinished run stays", unfinishedRunIsNotRemoved},
		scenario{"edit", editAndRepair},
		scenario{"Ctrl-C", ctrlC},
		scenario{"edit during a run", editDuringRun},
		scenario{"detach", detach},
		scenario{"detach that cannot start", detachReportsAFailedStart},
		scenario{"overrides", overridesDetection},
		scenario{"the kubelet's settings for images", warnsOfTheKubeletsImageSettings},
		scenario{"registries", pullsFromRegistries},
	)
}

// linkSchedulerManifest makes one manifest a symbolic link, as some people have it. The pod keeps running.
func linkSchedulerManifest(cluster *lab.Cluster) {
	cluster.Nodes[0].MustSh(`cd /etc/kubernetes; cp manifests/kube-scheduler.yaml scheduler.yaml
		ln -s ../scheduler.yaml manifests/.link; mv manifests/.link manifests/kube-scheduler.yaml`)
}

func refusals(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before, server := manifestsOf(node), node.Running("kube-apiserver")
	change(t, node, exitRefused, "upgrade", "--to=1.34.99").finds("error", "image-pull")
	change(t, node, exitRefused, "upgrade", "--to=1.36.0").finds("error", "skew-skipped-minor").says(`"series": "1.35"`)
	change(t, node, exitRefused, "upgrade", "--to=1.33.4").finds("error", "downgrade-minor")
	change(t, node, exitRefused, "upgrade", "--to=1.34.3", "--expect-plan=0000").finds("error", "plan-drifted")
	change(t, node, exitRefused, "upgrade", "--to=1.34.3", "--kubeconfig=/none").finds("error", "cluster-unreachable")
	locked := node.Run("flock", "/etc/kubernetes/manifests", "kubestep", "upgrade", "--to=1.34.3", "--yes", "-o", "json")
	readAnswer(t, locked, exitLocked).finds("error", "node-locked")

	path := lab.Manifest(scheduler)
	node.Must("cp", path, path+".bak")
	change(t, node, exitRefused, "upgrade", "--to=1.34.3").finds("error", "pod-duplicate").says("kube-scheduler.yaml.bak")
	node.MustSh("rm " + path + ".bak; touch -h " + path)

	wantManifests(t, node, before)
	if now := node.Running("kube-apiserver"); now.ID != server.ID {
		t.Errorf("a refusal restarted the API server")
	}
}

func crashingImage(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	cluster.Image("registry.k8s.io/kube-apiserver:v1.34.9", lab.Crash)
	before := manifestsOf(node)
	change(t, node, exitRefused, "upgrade", "--to=1.34.9", "--component=kube-apiserver").finds("error", "image-rejects").says(lab.CrashMessage)
	a := change(t, node, exitUndone, "upgrade", unrehearsed, withoutStandIn, "--to=1.34.9", "--component=kube-apiserver", "--renew-certs=false").
		results("apiserver rolled-back")
	if a.Changed || !strings.Contains(strings.Join(a.Steps[0].Log, "\n"), lab.CrashMessage) {
		t.Errorf("want no change, and the component's own log: %v", a.result)
	}
	wantManifests(t, node, before)
	node.Must("kubectl", "get", "--raw=/readyz")
	if shown := node.Must("kubestep", "history", a.Run); !strings.Contains(shown, lab.CrashMessage) {
		t.Errorf("the history lacks the log:\n%s", shown)
	}
}

// patchUpgrade expects the edits of applyHandEdits.
func patchUpgrade(t *testing.T, node *lab.Node) {
	before := manifestsOf(node)
	plan := change(t, node, exitDone, "plan", "--to=v1.34.3").
		results("apiserver planned", "controller-manager planned", "scheduler planned", "kubeadm-config planned")
	node.MustSh(`cp -aL /etc/kubernetes/manifests /root/expected; kubestep plan --to v1.34.3 -o diff >/root/plan.diff`)
	wantManifests(t, node, before)
	node.WriteFile("/root/expected/kube-apiserver.yaml", retagged(node.ReadFile(lab.Manifest("kube-apiserver"))))

	load := node.StartLoad()
	a := change(t, node, exitDone, "upgrade", "--to=v1.34.3", "--expect-plan", plan.Fingerprint).
		results("apiserver done", "controller-manager done", "scheduler done", "kubeadm-config done").says("kubestep finish")
	wantNoWriteLost(t, load)
	node.RequireKubernetes("1.34.3")
	wantInKubeadmConfig(t, node, "kubernetesVersion: v1.34.3")
	for i, step := range a.Steps {
		if step.Diff != plan.Steps[i].Diff {
			t.Errorf("the plan showed\n%s\nand the run made\n%s", plan.Steps[i].Diff, step.Diff)
		}
	}
	node.MustSh(`cmp /root/expected/kube-apiserver.yaml /etc/kubernetes/manifests/kube-apiserver.yaml
		test "$(stat -c %a /etc/kubernetes/manifests/kube-apiserver.yaml)" = 640
		test -L /etc/kubernetes/manifests/kube-scheduler.yaml
		test -z "$(find /var/lib/kubestep -perm /077)"
		journalctl -t kubestep KUBESTEP_COMPONENT=kube-scheduler KUBESTEP_RESULT=done KUBESTEP_WHO=root | grep -q kube-scheduler`)

	after, server := manifestsOf(node), node.Running("kube-apiserver")
	again := change(t, node, exitDone, "upgrade", "--to=1.34.3").results("apiserver unchanged", "controller-manager unchanged", "scheduler unchanged")
	if !a.Changed || again.Changed || node.Running("kube-apiserver").ID != server.ID {
		t.Errorf("want a change the first time alone: %v", again.result)
	}
	wantManifests(t, node, after)
}

// retagged changes the one image line that is not a comment.
func retagged(manifest string) string {
	return strings.Replace(manifest, `kube-apiserver:v1.34.0"`, `kube-apiserver:v1.34.3"`, 1)
}

// rollbackKeepsEdits undoes patchUpgrade.
func rollbackKeepsEdits(t *testing.T, node *lab.Node) {
	node.Replace(lab.Manifest("kube-controller-manager"), "spec:\n", "# written after the upgrade\nspec:\n")
	change(t, node, exitDone, "rollback").results("scheduler done", "controller-manager done", "apiserver done", "kubeadm-config done")
	node.RequireKubernetes("1.34.0")
	wantInKubeadmConfig(t, node, "kubernetesVersion: v1.34.0")
	node.Must("grep", "-q", "written after the upgrade", lab.Manifest("kube-controller-manager"))
	if again := change(t, node, exitDone, "rollback"); again.Changed {
		t.Errorf("a second rollback changed something: %v", again.result)
	}
}

// The hook takes a mounted file away after every check has passed. No container starts, so only the journal tells.
func failureInJournal(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	node.MustSh("touch /root/extra")
	node.WriteFile("/root/scheduler.yaml", strings.Replace(node.ReadFile(lab.Manifest(scheduler)),
		"  volumes:\n", "  volumes:\n  - {name: extra, hostPath: {path: /root/extra, type: File}}\n", 1))
	node.Replace("/root/scheduler.yaml", "    volumeMounts:\n", "    volumeMounts:\n    - {name: extra, mountPath: /extra}\n")
	a := change(t, node, exitUndone, "apply", "/root/scheduler.yaml", "--before-step=rm /root/extra").results("scheduler rolled-back")
	if !strings.Contains(strings.Join(a.Steps[0].Journal, "\n"), "hostPath type check failed") || strings.Contains(a.Error, "timed out") {
		t.Errorf("want the kubelet's own words, before the timeout: %v", a.result)
	}
	wantManifests(t, node, before)
}

// The tag is moved to another image, as when a mirror is corrected. The manifest stays as it is.
func fileAtTarget(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	cluster.Image("registry.k8s.io/kube-scheduler:v1.34.0", "kube-scheduler:v1.34.3")
	a := change(t, node, exitDone, "upgrade", "--to=1.34.0").results("apiserver unchanged", "controller-manager unchanged", "scheduler done")
	if got := node.Version(scheduler); a.Steps[2].Action != "restart" || got != "1.34.3" {
		t.Errorf("the scheduler runs %s: %v", got, a.result)
	}
	node.RestoreImage("kube-scheduler:v1.34.0")
	change(t, node, exitDone, "upgrade", "--to=1.34.0")
	wantVersion(t, node, scheduler, "1.34.0")
}

func pullsFromRegistries(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	open, private := lab.OpenRegistry+"/k8s/kube-scheduler:v1.34.3", lab.PrivateRegistry+"/k8s/kube-scheduler:v1.34.3"
	cluster.Image(open, "kube-scheduler:v1.34.3")
	cluster.Image(private, "kube-scheduler:v1.34.3")

	from := func(registry string) []string {
		return []string{"upgrade", "--to=1.34.3", "--component=kube-scheduler", "--image-repository=" + registry + "/k8s"}
	}
	change(t, node, exitDone, append(from(lab.OpenRegistry), "--dry-run")...).finds("info", "image-absent")
	if node.ImageID(open) != "" {
		t.Fatal("a dry run pulled without --pull")
	}
	change(t, node, exitDone, append(from(lab.OpenRegistry), "--dry-run", "--pull")...)
	if node.ImageID(open) == "" {
		t.Fatal("--pull did not pull")
	}

	change(t, node, exitRefused, from(lab.PrivateRegistry)...).finds("error", "image-pull")
	node.WriteFile("/var/lib/kubelet/config.json",
		`{"auths": {"`+lab.PrivateRegistry+`": {"username": "`+lab.RegistryUser+`", "password": "`+lab.RegistryPassword+`"}}}`)
	a := change(t, node, exitDone, from(lab.PrivateRegistry)...).results("scheduler done")
	if a.step(scheduler).To != private || strings.Contains(a.result.String(), lab.RegistryPassword) {
		t.Errorf("want %s, and no password shown: %v", private, a.result)
	}
}
