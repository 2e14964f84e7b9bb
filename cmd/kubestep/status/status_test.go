package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/cmd/kubestep/report"
	"kubestep/manifest"
	"kubestep/node/facts"
	"kubestep/watch"
)

func v(text string) manifest.Version {
	version, err := manifest.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return version
}

// healthyCluster is a cluster of stock 1.34.0 nodes, seen from the first.
func healthyCluster(t *testing.T, nodes ...string) *Input {
	files, err := manifest.ReadDir("../../../testdata/manifests/kubeadm-1.34")
	if err != nil {
		t.Fatal(err)
	}
	config, err := kubeadm.ParseConfig("{kind: ClusterConfiguration, kubernetesVersion: v1.34.0, networking: {podSubnet: 10.244.0.0/16}}")
	if err != nil {
		t.Fatal(err)
	}
	in := &Input{Now: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC), Inventory: &cluster.Inventory{Live: true, Config: config}}
	for _, node := range nodes {
		in.Inventory.Nodes = append(in.Inventory.Nodes, cluster.Node{Name: node, ControlPlane: true, Kubelet: v("1.34.0")})
		for i, m := range cluster.Members(node, files) {
			m.LocalOnly = true
			in.Inventory.Instances = append(in.Inventory.Instances, cluster.Instance{Member: m, Ready: true, Pod: files[i].Pod.DeepCopy()})
		}
	}
	in.Inventory.Leaders = []cluster.Leader{{Component: manifest.Scheduler, Identity: "x", Node: nodes[0], Renewed: in.Now, Duration: 15 * time.Second}}
	in.Node = &NodeFacts{Node: facts.Node{Name: nodes[0], Files: files, KubeletReadsFiles: true}}
	in.Node.ImageIDs = map[manifest.Image]string{}
	for i, file := range files {
		id := "id of " + string(file.Image())
		in.Node.Members = append(in.Node.Members, in.Inventory.Instances[i].Member)
		in.Node.ImageIDs[file.Image()] = id
		in.Node.Observed.Pods = append(in.Node.Observed.Pods, watch.Pod{ID: file.PodID(), Containers: []watch.Container{
			{Name: file.Container().Name, Running: true, Image: string(file.Image()), ImageID: id},
		}})
	}
	return in
}

func (in *Input) instance(component manifest.Component, node string) *cluster.Instance {
	all := in.Inventory.Instances
	return &all[slices.IndexFunc(all, func(i cluster.Instance) bool { return i.Component == component && i.Node == node })]
}

func (in *Input) container(component manifest.Component) *watch.Container {
	pods := in.Node.Observed.Pods
	i := slices.IndexFunc(pods, func(p watch.Pod) bool { return p.ID == "kube-system/"+string(component) })
	return &pods[i].Containers[0]
}

func TestBuild(t *testing.T) {
	const server, scheduler = manifest.APIServer, manifest.Scheduler
	serverOnDisk := func(in *Input, version string) { in.Node.Members[1].Version = v(version) }
	for _, test := range []struct {
		name   string
		change func(*Input)
		want   []string
		// says is part of the text.
		says string
	}{
		{"sound", func(*Input) {}, nil, "End of life:               2026-10-27"},
		{"past its end of life", func(in *Input) { in.Now, in.Inventory.Leaders = in.Now.AddDate(1, 0, 0), nil }, []string{"warning end-of-life"}, ""},
		{"another node has been upgraded", func(in *Input) { in.instance(server, "cp2").Version = v("1.35.1") },
			[]string{"warning upgrade-incomplete"}, "on cp1, cp2, cp3, one at a time:\n            kubestep upgrade --to 1.35.1\n"},
		{"a manifest that never took", func(in *Input) { serverOnDisk(in, "1.34.3") },
			[]string{"error node-not-as-on-disk", "warning upgrade-incomplete"}, "1.34.3 on disk, but 1.34.0 is running"},
		{"a mirror pod may only be late", func(in *Input) { serverOnDisk(in, "1.34.3"); in.Node.KubeletReadsFiles = false },
			[]string{"warning node-not-as-on-disk", "warning upgrade-incomplete"}, ""},
		{"other arguments", func(in *Input) { in.container(scheduler).Args = []string{"other"} },
			[]string{"error node-not-as-on-disk"}, "1.34.0, but not as on disk"},
		{"an older image", func(in *Input) {
			in.container(scheduler).Image, in.container(scheduler).ImageID = "kube-scheduler:v1.33.4", "older"
		}, []string{"error node-not-as-on-disk", "warning upgrade-incomplete"}, "1.34.0 on disk, but 1.33.4 is running"},
		{"the same image by another name", func(in *Input) { in.container(scheduler).Image = "mirror:v1.0.0" }, nil, ""},
		{"a runtime that does not answer", func(in *Input) { in.Node.Observed = watch.Observation{Err: "refused"} },
			[]string{"warning node-not-checked"}, "the container runtime could not be read: refused"},
		{"no cluster, and no API server here", func(in *Input) {
			in.Inventory, in.Unreachable = nil, errors.New("refused")
			in.container(server).Running = false
		}, []string{"error cluster-unreachable", "error node-not-as-on-disk"}, "kube-scheduler           cp1   1.34.0"},
		{"a node that cannot be read", func(in *Input) { in.Node, in.NodeErr = nil, errors.New("bad YAML") }, []string{"warning node-not-checked"}, "bad YAML"},
		{"a broken manifest", func(in *Input) {
			in.Node.Files[3], in.Node.Members = manifest.Parse("kube-scheduler.yaml", []byte("[")), in.Node.Members[:3]
		}, []string{"error manifest-invalid"}, ""},
		{"another cluster's kubeconfig", func(in *Input) { in.Node.Name = "laptop"; serverOnDisk(in, "1.20.0") }, []string{"warning cluster-node-unknown"}, ""},
		{"a stale kubeadm-config", func(in *Input) { in.Inventory.Config.KubernetesVersion = "v1.33.4" },
			[]string{"warning kubeadm-version-stale"}, "would install v1.33.4"},
		{"one hand edit on two other nodes", func(in *Input) {
			for _, node := range []string{"cp2", "cp3"} {
				container := &in.instance(scheduler, node).Pod.Spec.Containers[0]
				container.Command = append(container.Command, "--v=2")
			}
		}, []string{"warning kubeadm-hand-edit"}, "on cp2, cp3, kubeadm would lose --v=2"},
		{"an interrupted run here", func(in *Input) {
			in.Node.Unfinished = &UnfinishedRun{ID: "7", Command: "kubestep upgrade --to 1.34.3"}
			in.Inventory.Lock = &cluster.Holder{Node: "cp1", Run: "7", Expired: true}
		}, []string{"error node-run-unfinished"}, "\n            kubestep upgrade --to 1.34.3\n"},
		{"an interrupted run elsewhere", func(in *Input) { in.Inventory.Lock = &cluster.Holder{Node: "cp2", Run: "7", Expired: true} },
			[]string{"error cluster-run-unfinished"}, ""},
		{"a run elsewhere", func(in *Input) { in.Inventory.Lock = &cluster.Holder{Node: "cp2", Run: "7"} }, []string{"info cluster-locked"}, ""},
		{"pods that are not Ready", func(in *Input) {
			in.instance(scheduler, "cp2").Ready, in.instance(scheduler, "cp3").Ready = false, false
		},
			[]string{"warning pod-not-ready"}, "kube-scheduler on cp2, kube-scheduler on cp3"},
		{"a dead leader", func(in *Input) { in.Now = in.Now.Add(2 * time.Minute) }, []string{"warning leader-missing"}, ""},
		{"a peer that does not answer", func(in *Input) { in.instance(server, "cp2").Problem = "refused" }, []string{"error apiserver-unhealthy"}, ""},
		{"the same from outside its network", func(in *Input) { in.instance(server, "cp2").Problem, in.Node = "timeout", nil }, []string{"info apiserver-not-asked"}, ""},
		{"old tools", func(in *Input) { in.Tools = []Tool{{skew.Kubectl, v("1.32.0")}, {kubeadmTool, v("1.33.0")}} },
			[]string{"error skew-kubectl", "warning skew-kubeadm"}, ""},
		{"etcd's own word counts", func(in *Input) {
			in.Node.Etcd = &etcd.Cluster{Members: []etcd.Member{
				{Name: "cp1", Health: etcd.Healthy, Version: v("3.5.21")}, {Name: "cp2", Health: etcd.Healthy, Version: v("3.7.0")}, {Name: "cp3", Health: etcd.Silent},
			}}
		}, []string{"error skew-etcd", "error skew-etcd", "warning etcd-unhealthy"}, "etcd                     cp3      3.6."},
		{"no quorum", func(in *Input) {
			in.Node.Etcd = &etcd.Cluster{Members: []etcd.Member{{Name: "cp1", Health: etcd.Answering, Problem: "no leader"}, {Name: "cp2", Health: etcd.Silent, Problem: "timed out"}}}
		}, []string{"error etcd-unhealthy"}, "no quorum: cp1 (no leader), cp2 (timed out)"},
		{"an external etcd, from off the node", func(in *Input) {
			in.Inventory.Config, _ = kubeadm.ParseConfig("{kind: ClusterConfiguration, kubernetesVersion: v1.34.0, networking: {podSubnet: 10.244.0.0/16}, etcd: {external: {}}}")
			in.Node = nil
		}, nil, "(external)  unknown"},
		{"a hosted control plane", func(in *Input) {
			in.Node, in.Inventory = nil, &cluster.Inventory{
				Live: true, ConfigErr: errors.New("none"), Nodes: []cluster.Node{{Name: "w1", Kubelet: v("1.33.0")}},
				Instances: []cluster.Instance{{Member: skew.Member{Component: server, Version: v("1.34.0")}, Ready: true}},
			}
		}, nil, "(endpoint)"},
	} {
		t.Run(test.name, func(t *testing.T) {
			in := healthyCluster(t, "cp1", "cp2", "cp3")
			test.change(in)
			r, findings := Build(*in)
			var got []string
			for _, f := range findings {
				got = append(got, fmt.Sprint(f.Severity, " ", f.Rule))
			}
			var text strings.Builder
			r.Text(report.NewWriter(&text), findings)
			if diff := cmp.Diff(test.want, got); diff != "" || !strings.Contains(text.String(), test.says) {
				t.Errorf("%s\nwant %q in:\n%s", diff, test.says, &text)
			}
		})
	}
}

func TestLongNodeNamesFitTheScreen(t *testing.T) {
	for _, test := range []struct {
		nodes []string
		want  string
		fits  bool
	}{
		{[]string{"ip-10-0-100-1.eu-central-1.compute.internal", "ip-10-0-100-2.eu-central-1.compute.internal"}, " ip-10-0-100-2 ", true},
		{[]string{"production-frankfurt-control-plane-abcde", "production-frankfurt-control-plane-fghij"}, "-fghij ", true},
		{[]string{"production-frankfurt-1-control-plane-node", "production-frankfurt-2-control-plane-node"}, "frankfurt-2-control", false},
	} {
		r, _ := Build(*healthyCluster(t, test.nodes...))
		var text strings.Builder
		r.Text(report.NewWriter(&text), nil)
		fits := !slices.ContainsFunc(strings.Split(text.String(), "\n"), func(line string) bool { return len(line) > 80 })
		if fits != test.fits || !strings.Contains(text.String(), test.want) {
			t.Errorf("want %q, and fitting to be %v:\n%s", test.want, test.fits, &text)
		}
	}
}

func TestForeignTextIsHarmless(t *testing.T) {
	in := healthyCluster(t, "cp1")
	in.Inventory.Lock = &cluster.Holder{Node: "a|b\x1b[2J", Who: "<img src=x>\n# heading"}
	r, findings := Build(*in)
	var text, markdown strings.Builder
	r.Text(report.NewWriter(&text), findings)
	r.Markdown(report.NewWriter(&markdown), findings)
	for _, raw := range []string{"\x1b", "a|b", "(<img", "\n# heading"} {
		if strings.Contains(markdown.String(), raw) || strings.Contains(text.String(), "\x1b") {
			t.Errorf("%q gets through:\n%s%s", raw, &text, &markdown)
		}
	}
}
