//go:build e2e

package lab_test

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"kubestep/e2e/lab"
)

// The scenarios trust the harness, so here it is checked with no kubestep involved.
func TestLab(t *testing.T) {
	cluster := lab.Boot(t, lab.Options{Version: "1.34.0"})
	for _, check := range []struct {
		name string
		run  func(*testing.T, *lab.Cluster, *lab.Node)
	}{
		{"fresh", checkFresh},
		{"commands", checkCommands},
		{"ssh", checkSSH},
		{"registries", checkRegistries},
		{"crash", checkCrash},
		{"load", checkLoad},
		{"reboot", checkReboot},
	} {
		t.Run(check.name, func(t *testing.T) {
			cluster := cluster.With(t)
			check.run(t, cluster, cluster.Nodes[0])
		})
	}
}

func checkFresh(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	const image = "registry.k8s.io/kube-apiserver:v1.34.0"
	if got := node.Running("kube-apiserver"); got.Image != image || got.ImageID != node.ImageID(image) || got.Restarts != 0 {
		t.Errorf("got %+v, want the first run of %s", got, image)
	}
	if got := node.Version("kube-scheduler"); got != "1.34.0" {
		t.Errorf("the scheduler is %q, want 1.34.0", got)
	}
}

func checkCommands(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.WriteFile("/root/new/file", "a b\r\n")
	node.Replace("/root/new/file", "b", "c")
	if got := node.Sh("cat /root/new/file; hostname >&2; exit 7"); got.Stdout != "a c\r\n" || got.Stderr != "cp1\n" || got.Code != 7 {
		t.Errorf("%v", got)
	}
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGKILL} {
		process := node.Start("sh", "-c", "echo started; exec sleep 600")
		process.WaitForOutput("started")
		process.Signal(signal)
		if got := process.Wait(); got.Code != 128+int(signal) {
			t.Errorf("after %v: %v", signal, got)
		}
	}
}

func checkSSH(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	output, err := exec.Command("ssh", "-F", lab.SSHConfig(), node.Name, "printenv", "SSH_CONNECTION").CombinedOutput()
	if err != nil || !strings.HasSuffix(string(output), node.Address+" 22\n") {
		t.Errorf("got %q, %v; want a connection to %s", output, err, node.Address)
	}
}

func checkRegistries(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	const open, private = lab.OpenRegistry + "/mirror/etcd:1", lab.PrivateRegistry + "/etcd:1"
	node.RemoveImage("registry.k8s.io/hang:lab")
	cluster.Image(open, lab.Hang)
	cluster.Image(private, lab.Hang)
	if id := node.ImageID(open); id != "" {
		t.Errorf("the node has %s before any pull", id)
	}
	node.WriteFile(lab.Manifest("pulled"), `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pulled"},
		"spec": {"containers": [{"name": "pulled", "image": "`+open+`"}]}}`)
	node.Eventually("grep -r 'never serves' /var/log/pods/default_pulled-*")
	node.Must("rm", lab.Manifest("pulled"))

	pull := "ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "
	if got := node.Sh(pull + private); got.Code == 0 {
		t.Errorf("a pull without the password: %v", got)
	}
	node.MustSh(pull + "--user " + lab.RegistryUser + ":" + lab.RegistryPassword + " " + private)
}

func checkCrash(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	const image = "registry.k8s.io/kube-scheduler:v1.34.3"
	cluster.Image(image, lab.Crash)
	node.WriteFile(lab.Manifest("crashing"), `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "crashing"},
		"spec": {"hostNetwork": true, "containers": [{"name": "crashing", "image": "`+image+`", "command": ["kube-scheduler"]}]}}`)
	node.Eventually("grep -r '" + lab.CrashMessage + "' /var/log/pods/default_crashing-*")
	if got := node.Diagnostics(); !strings.Contains(got, lab.CrashMessage) {
		t.Errorf("the diagnostics lack the pod's log:\n%s", got)
	}
	node.Must("rm", lab.Manifest("crashing"))
}

func checkLoad(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	cluster.StartProxy()
	load := node.StartLoad(node.Address+":1", lab.ServiceAddress) // the first refuses, to be passed over
	node.MustSh(`kubectl -n "$(kubectl get namespaces -o name | sed -n 's|.*/load-|load-|p')" delete --wait=false configmap write-1`)
	node.MustSh(`iptables -I INPUT -p tcp --dport 6443 -j REJECT --reject-with tcp-reset; sleep 2; iptables -D INPUT 1`)
	report := load.Stop()
	if report.Lost != 1 || report.Acknowledged >= report.Writes || len(report.WriteGaps) == 0 || len(report.ControllerGaps) == 0 || !report.Recovered {
		t.Errorf("got %+v, want one write lost, some refused, gaps and a recovery", report)
	}
}

func checkReboot(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.MustSh("touch /root/kept /run/lost; nft add table lost")
	process := node.Start("sleep", "600")
	node.Reboot()
	if got := process.Wait(); got.Code != 128+int(syscall.SIGKILL) {
		t.Errorf("a process at the reboot: %v", got)
	}
	if got := node.Sh("test -e /root/kept -a ! -e /run/lost; ! nft list table lost"); got.Code != 0 {
		t.Errorf("only the disk should survive: %v", got)
	}
}
