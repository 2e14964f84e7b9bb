//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"kubestep/e2e/lab"
	"kubestep/internal/labtest"
)

// An ansibleCore is a release, and a Python that it supports.
type ansibleCore struct{ version, python string }

// These are the oldest and the newest on conda-forge.
var oldestAnsible, newestAnsible = ansibleCore{"2.15.2", "3.11"}, ansibleCore{"2.20.3", "3.13"}

// TestPlaybookUpgradesTheWholeCluster takes three control-plane nodes behind haproxy and a worker through a minor with
// one ansible-core, and through a patch with the other.
func TestPlaybookUpgradesTheWholeCluster(t *testing.T) {
	lab.RequireTools(t, "micromamba", "apt-get")
	cluster := lab.Start(t, lab.Options{Version: "1.33.4", Etcd: "3.5.32", Shape: "worker", Nodes: 3, Once: true})
	first, all := cluster.Nodes[0], append([]*lab.Node{cluster.Worker()}, cluster.Nodes...)
	cluster.StartCoreDNS()
	lab.MustOnHost(t, lab.Share(), "sh", "-c", "apt-get -qq -o APT::Sandbox::User=root download sudo")
	for _, node := range all {
		node.MustSh(`dpkg -i /share/sudo_*.deb; useradd -m -p '*' operator1; cp -r /root/.ssh /home/operator1; chown -R operator1 /home/operator1
			echo 'operator1 ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/operator1; printf '@include common-account\nsession required pam_permit.so\n' >/etc/pam.d/sudo`)
	}
	// A scheduler that goes through the balancer needs every API server to be upgraded before it.
	for _, node := range cluster.Nodes {
		node.MustSh("sed -i 's|server: .*|server: https://" + cluster.Endpoint() + "|' /etc/kubernetes/scheduler.conf")
	}
	unchanged := map[string]string{"cp1": "0", "cp2": "0", "cp3": "0", "w1": "0"}
	for _, hop := range []struct {
		ansible ansibleCore
		version string
	}{{oldestAnsible, "1.34.0"}, {newestAnsible, "1.34.3"}} {
		c := withAnsibleCore(t, hop.ansible)
		c.write("inventory", "[kube_control_plane]\ncp[1:3]\n[kube_node]\nw1\n[all:vars]\nansible_user=operator1\n")
		c.write("options.yml", fmt.Sprintf("kubestep_to: %s\nkubestep_kubelets: true\nkubestep_options: {etcd: auto, settle: 2s}\n"+
			"kubestep_kubelet_options: {settle: 2s}\n", hop.version))
		upgrade := func(args ...string) lab.Result {
			return c.playbook(append([]string{"kubestep.control_plane.upgrade", "-e", "@options.yml"}, args...)...)
		}
		if hop.version == "1.34.0" {
			run := upgrade()
			if c.wantRecap(run, "changed", unchanged); run.Code == 0 || !strings.Contains(run.Stdout, "w1 needs kubeadm 1.34") {
				t.Fatalf("want the missing kubeadm named: %v", run)
			}
		}
		for _, node := range all {
			node.MustSh("ln -sf /opt/kube/" + hop.version + "/bin/kube{adm,let,ctl} /usr/local/bin")
		}
		if run := upgrade("--check"); run.Code != 0 {
			t.Fatalf("%v", run)
		}
		load, start := first.StartLoad(cluster.Endpoint()), time.Now()
		if run := upgrade(); run.Code != 0 {
			t.Fatalf("%v", run)
		}
		t.Logf("ansible-core %s took %s to reach %s", hop.ansible.version, time.Since(start).Round(time.Second), hop.version)
		wantNoWriteLost(t, load)
		for _, node := range all {
			wantKubelet(t, first, node.Name, hop.version, "Ready")
			t.Log(node.MustSh("test ! -e /run/kubestep-drain.conf; kubestep history"))
		}
		c.wantRecap(upgrade(), "changed", unchanged)
	}

	cluster.WaitReady()
	plan := first.Must("kubeadm", "upgrade", "plan", "v1.34.3", "--ignore-preflight-errors=all")
	for line := range strings.Lines(plan) {
		fields := strings.Fields(line)
		if n := len(fields); n >= 3 && strings.HasPrefix(fields[n-1], "v1.") && strings.HasPrefix(fields[n-2], "v1.") && fields[n-1] != fields[n-2] {
			t.Errorf("kubeadm would still change %s", line)
		}
	}
	t.Log(plan)
	joined := cluster.Join("1.34.3")
	joined.RequireKubernetes("1.34.3")
}

// The worker has no manifests directory, since `kubeadm join` makes none.
func TestPlaybookResumesAWorker(t *testing.T) {
	lab.RequireTools(t, "micromamba")
	cluster := lab.Start(t, lab.Options{Version: "1.34.0", Shape: "worker", Nodes: 1, Once: true})
	first, worker, binary := cluster.Nodes[0], cluster.Worker(), lab.KubeProgram(t, "1.34.0", "kubelet")
	worker.MustSh("rm -r /etc/kubernetes/manifests")
	change(t, worker, exitDone, "finish", "--dry-run")
	change(t, worker, exitDone, "kubelet", "--no-drain", "--binary", lab.KubeProgram(t, "1.33.4", "kubelet"))

	first.Must("kubectl", "create", "poddisruptionbudget", "callers", "--selector=app=callers", "--max-unavailable=0")
	worker.WriteFile("/root/admin.conf", first.ReadFile("/etc/kubernetes/admin.conf"))
	run := worker.StartKubestep(slices.Concat([]string{"kubelet", "--binary", binary, "--kubeconfig=/root/admin.conf"}, unattended)...)
	run.WaitForOutput("evicting")
	run.Signal(syscall.SIGKILL)
	run.Wait()
	wantKubelet(t, first, "w1", "1.33.4", "Ready,SchedulingDisabled")
	first.Must("kubectl", "delete", "poddisruptionbudget", "callers")

	c := withAnsibleCore(t, oldestAnsible)
	c.write("inventory", "[kube_control_plane]\ncp1\n[kube_node]\nw1\n[all:vars]\nansible_user=root\n")
	c.write("options.yml", "kubestep_to: 1.34.0\nkubestep_kubelets: true\nkubestep_kubelet_options: {settle: 2s, binary: "+binary+"}\n")
	if run := c.playbook("kubestep.control_plane.upgrade", "-e", "@options.yml"); run.Code != 0 {
		t.Fatalf("%v", run)
	}
	wantKubelet(t, first, "w1", "1.34.0", "Ready")
}

// withAnsibleCore puts that release first on the PATH.
func withAnsibleCore(t *testing.T, core ansibleCore) controller {
	prefix := filepath.Join(labtest.Home(), "tools", "ansible-core-"+core.version)
	if _, err := os.Stat(filepath.Join(prefix, "bin", "ansible")); err != nil {
		lab.MustOnHost(t, "/", "micromamba", "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge",
			"ansible-core="+core.version, "python="+core.python)
	}
	t.Setenv("PATH", filepath.Join(prefix, "bin")+":"+os.Getenv("PATH"))
	return installCollection(t)
}
