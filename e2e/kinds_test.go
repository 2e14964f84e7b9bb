//go:build e2e

package e2e_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
	"kubestep/internal/support"
)

// TestKindsOfNode takes each kind in docs/support.md through an upgrade, a crash with its undo, and a killed run.
// It runs only commands on the node, which is all that a virtual machine allows.
func TestKindsOfNode(t *testing.T) {
	for _, kind := range support.Nodes {
		t.Run(kind.Name, func(t *testing.T) {
			cluster := lab.Start(t, lab.Options{Version: "1.34.0", Kind: kind.Name})
			node := cluster.Nodes[0]
			wantDescription(t, node, kind)

			cluster.Image("registry.k8s.io/kube-apiserver:v1.34.9", lab.Crash)
			change(t, node, exitRefused, "upgrade", "--to=1.34.9", "--component=kube-apiserver").
				finds("error", "image-rejects").says(lab.CrashMessage)
			change(t, node, exitUndone, "upgrade", unrehearsed, withoutStandIn, "--to=1.34.9", "--component=kube-apiserver").
				results("apiserver rolled-back").says(lab.CrashMessage)
			wantProcesses(t, node, "1.34.0")

			labels := node.MustSh("ls -Z /etc/kubernetes/manifests /etc/kubernetes/pki")
			args := []string{"upgrade", "--to=1.34.3", "--etcd=3.6.12"}
			run := node.StartKubestep(slices.Concat(args, unattended)...)
			run.WaitForOutput("starting kube-apiserver")
			node.Must("pkill", "-KILL", "-x", "kubestep")
			run.Wait()
			if a := change(t, node, exitDone, args...); a.Resumes == "" {
				t.Errorf("the run was not resumed: %v", a.result)
			}
			wantProcesses(t, node, "1.34.3")
			if now := node.MustSh("ls -Z /etc/kubernetes/manifests /etc/kubernetes/pki"); now != labels {
				t.Errorf("the files and their labels were\n%s\nand are\n%s", labels, now)
			}

			change(t, node, exitDone, "upgrade", "--to=1.34.0", "--stand-in", unrehearsed)
			wantProcesses(t, node, "1.34.0")
			node.WaitHealthy()
			node.Must("kubestep", "doctor")
		})
	}
}

func wantDescription(t *testing.T, node *lab.Node, want support.TestedNode) {
	t.Helper()
	var doctor struct {
		Node struct {
			support.Node
			Name, RuntimeVersion string
			Tested               support.Evidence
		}
	}
	output := node.Must("kubestep", "doctor", "-o", "json")
	err := json.Unmarshal([]byte(output), &doctor)
	got := doctor.Node
	got.Version = want.Version
	if err != nil || got.Node != want.Node || got.Name != node.Name || got.Tested != want.Evidence {
		t.Fatalf("want %+v, but doctor says (%v):\n%s", want, err, output)
	}
}

// wantProcesses asks the binaries that run as the three Kubernetes components for their release.
func wantProcesses(t *testing.T, node *lab.Node, version string) {
	t.Helper()
	got := node.MustSh(`for pid in $(pgrep '^kube-(apiserver|controller|scheduler)'); do /proc/$pid/exe --version; done`)
	if strings.Count(got, "v"+version) != 3 || strings.Count(got, "\n") != 2 {
		t.Fatalf("%s runs\n%s\nwant three components at %s", node.Name, got, version)
	}
}

// The kubelet's files name a runtime and a node that are not the real ones, as when they were edited after its start.
func overridesDetection(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	const config, socket = "/var/lib/kubelet/config.yaml", "/run/containerd/containerd.sock"
	change(t, node, exitRefused, "restart", scheduler, "--node-name=cp9").finds("error", "node-misdetected").says("--node-name cp1")
	change(t, node, exitUsage, "restart", scheduler, "--runtime-endpoint=containerd.sock")

	node.Replace(config, socket, "/run/none.sock")
	defer node.Replace(config, "/run/none.sock", socket)
	change(t, node, exitRefused, "restart", scheduler).finds("error", "node-unusable").says("--runtime-endpoint")
	change(t, node, exitDone, "restart", scheduler, "--runtime-endpoint="+socket, "--node-name=CP1").results("scheduler done")
	node.Must("kubestep", "doctor", "--runtime-endpoint=unix://"+socket)
}

func warnsOfTheKubeletsImageSettings(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	const config = "/var/lib/kubelet/config.yaml"
	before := node.ReadFile(config)
	defer node.WriteFile(config, before)
	node.Replace(config, "imageGCHighThresholdPercent: 100", "imageGCHighThresholdPercent: 1\nimagePullCredentialsVerificationPolicy: AlwaysVerify")
	change(t, node, exitDone, "plan", "--to=1.34.3").finds("warning", "image-garbage-collection").finds("warning", "image-pulled-again")
}

// A program that passes every check, and that the kernel then refuses to execute, stands in for a denial by SELinux.
func detachReportsAFailedStart(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	result := node.Sh(`mkdir /root/private; cp /share/kubestep /root/private; cp /share/kubestep /root/real
		mount -t tmpfs -o noexec tmpfs /root/private; cp /root/real /root/private/kubestep
		unshare --mount sh -c 'umount /root/private; /root/private/kubestep restart kube-scheduler --yes --detach'`)
	if result.Code == 0 || !strings.Contains(result.Stderr, "/usr/local/bin") {
		t.Errorf("want a failure that says where to install it: %v", result)
	}
}
