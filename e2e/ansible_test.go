//go:build e2e

package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// withAnsible makes a scenario that drives three 1.34.0 nodes with real ansible-core over SSH.
func withAnsible(run func(*testing.T, controller, *lab.Cluster)) func(*testing.T, *lab.Cluster, *lab.Node) {
	return func(t *testing.T, cluster *lab.Cluster, _ *lab.Node) {
		lab.RequireTools(t, "ansible-playbook")
		run(t, installCollection(t), cluster)
		for _, node := range cluster.Nodes {
			node.Must("rm", "-f", "/usr/local/bin/kubestep")
		}
	}
}

func ansibleChecks(t *testing.T, c controller, cluster *lab.Cluster) {
	before := ansibleFootprint(cluster)
	run := c.upgrade("--check", "--diff")
	c.wantRecap(run, "changed", map[string]string{"cp1": "2", "cp2": "2", "cp3": "2"}) // the binary and the upgrade
	if got := strings.Count(run.Stdout, "+    image: registry.k8s.io/kube-apiserver:v1.34.3"); got != 3 || run.Code != 0 {
		t.Errorf("want the API server's diff for each of 3 nodes, got %d: %v", got, run)
	}
	if after := ansibleFootprint(cluster); after != before {
		t.Errorf("check mode changed the nodes from\n%s\nto\n%s", before, after)
	}
}

// The scenarios about failure need only one component, which spares them most of their time.
const schedulerOnly = `{"kubestep_options": {"component": ["kube-scheduler"]}}`

func ansibleStopsAtAPlan(t *testing.T, c controller, cluster *lab.Cluster) {
	last, image := cluster.Nodes[2], "registry.k8s.io/kube-scheduler:v1.34.3"
	last.RemoveImage(image)
	before := ansibleFootprint(cluster)
	run := c.upgrade("-e", schedulerOnly)
	c.wantRecap(run, "failed", map[string]string{"cp1": "0", "cp2": "0", "cp3": "1"})
	if after := ansibleFootprint(cluster); after != before || !strings.Contains(run.Stdout, image) {
		t.Errorf("want the missing image named and nothing changed, but got\n%s\nfrom\n%s\n%v", after, before, run)
	}
	last.RestoreImage("kube-scheduler:v1.34.3")
}

func ansibleStopsAtAFailure(t *testing.T, c controller, cluster *lab.Cluster) {
	first, image := cluster.Nodes[0], "registry.k8s.io/kube-scheduler:v1.34.3"
	first.Must("ctr", "-n", "k8s.io", "images", "tag", "--force", "registry.k8s.io/crash:lab", image)
	run := c.upgrade("-e", strings.Replace(schedulerOnly, `"component"`, `"rehearse": false, "component"`, 1))
	c.wantRecap(run, "failed", map[string]string{"cp1": "1", "cp2": "0", "cp3": "0"})
	if !strings.Contains(run.Stdout, lab.CrashMessage) || !strings.Contains(run.Stdout, `"exitCode": 4`) {
		t.Errorf("want the scheduler's own error and a proved undo: %v", run)
	}
	for _, node := range cluster.Nodes[1:] {
		node.RequireKubernetes("1.34.0")
	}
	first.RestoreImage("kube-scheduler:v1.34.3")
}

func ansibleUpgrades(t *testing.T, c controller, cluster *lab.Cluster) {
	if run := c.upgrade(); run.Code != 0 {
		t.Fatalf("%v", run)
	}
	for _, node := range cluster.Nodes {
		node.RequireKubernetes("1.34.3")
		finished := node.Must("kubectl", "get", "node", node.Name, "-o", "jsonpath={.metadata.annotations.kubestep/finished}")
		if finished != "1.34.3" {
			t.Errorf("%s was finished for %q, want 1.34.3", node.Name, finished)
		}
		node.Must("/usr/local/bin/kubestep", "version")
	}
	ansibleChangesNothing(t, c, cluster)
	ansibleRunsThePlainCommand(t, c)
}

// TestPlaybookFollowsEtcdsRoute needs two releases of etcd, so the first two nodes each need a second turn.
func TestPlaybookFollowsEtcdsRoute(t *testing.T) {
	options := lab.Options{Version: "1.33.4", Etcd: "3.5.21", Nodes: 3, Once: true}
	runIsolated(t, options, scenario{"1.33 to 1.34", withAnsible(func(t *testing.T, c controller, cluster *lab.Cluster) {
		auto := `{"kubestep_options": {"etcd": "auto", "settle": "0s", "drain": "2s", "kubeadm": ["` +
			lab.KubeProgram(t, "1.34.3", "kubeadm") + `"]}}`
		for _, node := range cluster.Nodes {
			change(t, node, exitDone, "plan", "--to=1.34.3", "--etcd=auto").route("3.5.32", "3.6.12").finds("info", "etcd-route")
		}
		if run := c.upgrade("-e", auto, "--check"); run.Code != 0 {
			t.Fatalf("%v", run)
		}
		if run := c.upgrade("-e", auto); run.Code != 0 {
			t.Fatalf("%v", run)
		}
		for _, node := range cluster.Nodes {
			node.RequireKubernetes("1.34.3")
			wantVersion(t, node, "etcd", "3.6.12")
		}
		wantEtcdPin(t, cluster.Nodes[0], "")
		c.wantRecap(c.upgrade("-e", auto), "changed", map[string]string{"cp1": "0", "cp2": "0", "cp3": "0"})
	})})
}

func ansibleChangesNothing(t *testing.T, c controller, cluster *lab.Cluster) {
	before := ansibleFootprint(cluster)
	run := c.upgrade()
	c.wantRecap(run, "changed", map[string]string{"cp1": "0", "cp2": "0", "cp3": "0"})
	if after := ansibleFootprint(cluster); after != before || run.Code != 0 {
		t.Errorf("the nodes went from\n%s\nto\n%s\n%v", before, after, run)
	}
}

func ansibleRunsThePlainCommand(t *testing.T, c controller) {
	manual, err := os.ReadFile(filepath.Join(lab.Repository(t), "docs", "ansible.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "## Without the collection")
	_, play, _ := strings.Cut(section, "```yaml\n")
	play, _, _ = strings.Cut(play, "```")
	c.write("plain.yml", play)
	run := c.playbook("plain.yml")
	c.wantRecap(run, "ok", map[string]string{"cp1": "1", "cp2": "1", "cp3": "1"})
	c.wantRecap(run, "changed", map[string]string{"cp1": "0", "cp2": "0", "cp3": "0"})
}

// ansibleFootprint is everything on the nodes that the playbook may change.
func ansibleFootprint(cluster *lab.Cluster) (state string) {
	for _, node := range cluster.Nodes {
		state += node.MustSh(`hostname; sha256sum /etc/kubernetes/manifests/*; ls /usr/local/bin`) + "\n"
		state += node.Running("kube-apiserver").ID + "\n"
	}
	return state + cluster.Nodes[0].Must("kubectl", "-n", "kube-system", "get", "configmap", "kubeadm-config", "-o", "jsonpath={.metadata.resourceVersion}")
}

// A controller is a directory from which Ansible reaches the lab.
type controller struct {
	t   *testing.T
	dir string
}

func installCollection(t *testing.T) controller {
	c := controller{t, t.TempDir()}
	binary := filepath.Join(c.dir, "kubestep")
	lab.WriteKubestep(t, binary)
	lab.MustOnHost(t, lab.Repository(t), "scripts/collection", "0.0.1", c.dir, binary)
	c.write("ansible.cfg", fmt.Sprintf(`[defaults]
inventory = inventory
collections_path = collections
interpreter_python = /usr/bin/python3
[ssh_connection]
# The default, less its compression, which costs seconds for each upload of the module.
ssh_args = -F %s -o ControlMaster=auto -o ControlPersist=60s
control_path_dir = %s
`, lab.SSHConfig(), c.dir))
	c.write("inventory", "[kube_control_plane]\ncp[1:3] ansible_user=root\n")
	c.write("options.yml", fmt.Sprintf("kubestep_options: {settle: 0s, drain: 2s, kubeadm: %s}\n", lab.KubeProgram(t, "1.34.3", "kubeadm")))
	lab.MustOnHost(t, c.dir, "ansible-galaxy", "collection", "install", "--no-deps", "kubestep-control_plane-0.0.1.tar.gz")
	if manual := lab.MustOnHost(t, c.dir, "ansible-doc", "kubestep.control_plane.kubestep"); !strings.Contains(manual, "manifests_dir") {
		t.Errorf("ansible-doc lacks the parameters:\n%s", manual)
	}
	return c
}

func (c controller) write(name, content string) {
	c.t.Helper()
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o644); err != nil {
		c.t.Fatal(err)
	}
}

func (c controller) playbook(args ...string) lab.Result {
	c.t.Helper()
	return lab.OnHost(c.t, c.dir, append([]string{"ansible-playbook"}, args...)...)
}

func (c controller) upgrade(args ...string) lab.Result {
	c.t.Helper()
	return c.playbook(append([]string{"kubestep.control_plane.upgrade", "-e", "kubestep_to=1.34.3", "-e", "@options.yml"}, args...)...)
}

// wantRecap checks one counter of the PLAY RECAP, by node.
func (c controller) wantRecap(run lab.Result, counter string, want map[string]string) {
	c.t.Helper()
	got := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(cp\d|w\d) +:.* `+counter+`=(\d+)`).FindAllStringSubmatch(run.Stdout, -1) {
		got[match[1]] = match[2]
	}
	if !maps.Equal(got, want) {
		c.t.Fatalf("%s: got %v, want %v: %v", counter, got, want, run)
	}
}
