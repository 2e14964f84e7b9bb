//go:build integration

package kubeadm

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"kubestep/internal/labtest"
	"kubestep/manifest"
	"kubestep/manifest/merge"
)

var update = flag.Bool("update", false, "add the lab's releases of kubeadm to stock.tsv")

func labKubeadm(t *testing.T, release string) Binary {
	return Binary{labtest.Kube(t, release, "kubeadm"), v(labtest.KubeVersion(t, release))}
}

// The table keeps the forms of releases that have left the lab.
func TestStockIsCurrent(t *testing.T) {
	table := stockTable
	for _, release := range labtest.KubeVersions() {
		b := labKubeadm(t, release)
		for _, p := range []struct {
			phase   phase
			etcdTag string
		}{{controlPlanePhase, ""}, {etcdPhase, "3.5.21-0"}, {etcdPhase, ""}, {CoreDNS.phase(), ""}, {KubeProxy.phase(), ""}} {
			all, err := b.renderStock(t.Context(), p.phase, p.etcdTag)
			must(t, err)
			for _, object := range all {
				if line := fmt.Sprintf("\t%s\n", object.JSON()); !strings.Contains(table, line) && identity(object) != "ConfigMap/kube-proxy" {
					table += release + line
				}
			}
		}
	}
	if *update {
		must(t, os.WriteFile("stock.tsv", []byte(table), 0o644))
	} else if table != stockTable {
		t.Error("stock.tsv lacks a form; run go test -tags integration ./cluster/kubeadm -run TestStockIsCurrent -update")
	}
}

// unusualNode has another port, IPv6, and flags from its configuration.
func unusualNode(t *testing.T, b Binary) Inputs {
	config, err := ParseConfig(`apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
networking: {serviceSubnet: "fd00:1::/108"}
apiServer: {extraArgs: [{name: profiling, value: "false"}]}
`)
	must(t, err)
	return Inputs{Config: config, Node: "cp1", Endpoint: netip.MustParseAddrPort("[fd00::11]:8443"), Version: b.Version}
}

func written(t *testing.T, b Binary, in Inputs, component manifest.Component, replacements ...string) manifest.File {
	t.Helper()
	object, err := b.renderOne(t.Context(), phaseOf(component), in, "Pod/"+string(component))
	must(t, err)
	text := string(object.YAML())
	for pair := range slices.Chunk(replacements, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("%s has no %q", component, pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	file := manifest.Parse(string(component)+".yaml", []byte(text))
	must(t, file.Err)
	return file
}

func TestAnUneditedManifestBecomesKubeadmsOwn(t *testing.T) {
	target := labKubeadm(t, "1.34")
	for _, release := range labtest.KubeVersions() {
		for _, component := range manifest.Components() {
			old := labKubeadm(t, release)
			want := written(t, target, unusualNode(t, target), component)
			file, err := written(t, old, unusualNode(t, old), component).WithImage(want.Image())
			must(t, err)
			result, err := target.NewerDefaults(t.Context(), unusualNode(t, target), file)
			must(t, err)
			got, err := file.WithChanges(result.Changes)
			if must(t, err); string(got.Data) != string(want.Data) || len(result.Conflicts) > 0 {
				t.Errorf("from %s, with the conflicts %v, got\n%s\nwant\n%s", release, result.Conflicts, got.Data, want.Data)
			}
		}
	}
}

func TestNewerDefaultsAroundHandEdits(t *testing.T) {
	old, target := labKubeadm(t, "1.33"), labKubeadm(t, "1.34")
	for _, test := range []struct {
		name      string
		from      Binary
		edit      []string
		conflicts string
		changes   int
	}{
		{"another field of the probe", old, []string{"failureThreshold: 8", "failureThreshold: 80"}, "", 5},
		{"the probe's port", old, []string{"port: 10259", "port: 10260"}, "livenessProbe.httpGet.port", 4},
		{"a removed flag", old, []string{"    - --leader-elect=true\n", ""}, "", 5},
		{"the probe's port, after the release that changed it", target, []string{"port: probe-port", "port: 10260"}, "", 0},
	} {
		file := written(t, test.from, unusualNode(t, test.from), manifest.Scheduler, test.edit...)
		result, err := target.NewerDefaults(t.Context(), unusualNode(t, target), file)
		if got := DescribeChanges(result.Conflicts); err != nil || got != test.conflicts || len(result.Changes) != test.changes {
			t.Errorf("%s: conflicts %q, changes %q, %v", test.name, got, DescribeChanges(result.Changes), err)
		}
	}
}

func TestPatchesKeepEveryKindOfEditInThisMinorAndTheNext(t *testing.T) {
	old, next := labKubeadm(t, "1.33"), labKubeadm(t, "1.34")
	edits := map[manifest.Component][]string{
		manifest.Etcd: {"--snapshot-count=10000", "--snapshot-count=500", "    - --peer-client-cert-auth=true\n", ""},
		manifest.APIServer: {
			"NodeRestriction", "NodeRestriction,AlwaysPullImages",
			"    - --allow-privileged=true\n", "    - --audit-log-maxage\n    - \"3\"\n",
			"    image:", "    env:\n    - {name: HTTPS_PROXY, value: \"http://user:password@proxy\"}\n    image:",
			"cpu: 250m", "cpu: 0.5\n        memory: 1Gi",
			"failureThreshold: 8", "failureThreshold: 80",
			"    volumeMounts:\n", "    volumeMounts:\n    - {name: audit, mountPath: /audit}\n",
			"  volumes:\n", "  volumes:\n  - {name: audit, hostPath: {path: /srv/audit}}\n",
			"  containers:\n", "  containers:\n  - {name: logs, image: \"logs:1\"}\n",
		},
		manifest.Scheduler:         {"    - kube-scheduler\n", "    - /go-runner\n    - kube-scheduler\n"},
		manifest.ControllerManager: nil,
	}
	for component, replacements := range edits {
		in := unusualNode(t, old)
		file := written(t, old, in, component, replacements...)
		h, err := old.ManifestEdits(t.Context(), in, file)
		if must(t, err); len(h.Patches) > 0 != (replacements != nil) {
			t.Errorf("%s has the edits %q", component, DescribeChanges(h.Changes))
		}
		if replacements != nil && old.ProvePatches(t.Context(), in, h) == nil {
			t.Errorf("%s: the proof passes without the patches", component)
		}
		must(t, WithPatches(h.Patches, func(dir string) error {
			for _, b := range []Binary{old, next} {
				in.Patches, in.Version = dir, b.Version
				must(t, b.ProvePatches(t.Context(), in, h))
				got := written(t, b, in, component)
				want, err := file.WithImage(got.Image())
				must(t, err)
				newer, err := b.NewerDefaults(t.Context(), in, want)
				must(t, err)
				gotFields, _ := got.Fields()
				wantFields, _ := want.Fields()
				if differences := merge.Diff(normalized(wantFields.With(newer.Changes...)), normalized(gotFields)); len(differences) > 0 {
					t.Errorf("kubeadm %s writes %s with other %s", b.Version, component, DescribeChanges(differences))
				}
			}
			return nil
		}))
	}
}

func TestPatchesKeepTheKubeletsSettings(t *testing.T) {
	b := labKubeadm(t, "1.34")
	in := unusualNode(t, b)
	const header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	in.Kubelet = []byte(header + "maxPods: 50\nfailSwapOn: false\nstaticPodPath: /etc/kubernetes/manifests\n")
	h, err := b.KubeletEdits(t.Context(), in, []byte(header+"maxPods: 250\nserverTLSBootstrap: true\nstaticPodPath: /etc/kubernetes/manifests\n"))
	must(t, err)
	if got, want := DescribeChanges(h.Changes), "maxPods, serverTLSBootstrap (added), failSwapOn (removed)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	must(t, WithPatches(h.Patches, func(dir string) error {
		in.Patches = dir
		return b.ProvePatches(t.Context(), in, h)
	}))
}

func TestUpgradeAddon(t *testing.T) {
	old, target := labKubeadm(t, "1.33"), labKubeadm(t, "1.34")
	const image = "registry.k8s.io/coredns/coredns:v1.12.0"
	for _, test := range []struct {
		name, old, new   string
		image, conflicts string
		keeps            string
	}{
		{"no edit", "", "", "registry.k8s.io/coredns/coredns:v1.12.1", "", "liveness-probe"},
		{"resources", "170Mi", "333Mi", "registry.k8s.io/coredns/coredns:v1.12.1", "", "333Mi"},
		{"a mirror", image, "mirror.example/coredns:v1.12.0", "mirror.example/coredns:v1.12.1", "", ""},
		{"a newer image", "v1.12.0", "v1.13.0", "registry.k8s.io/coredns/coredns:v1.13.0", "", ""},
		{"a digest", image, image + "@sha256:0", image + "@sha256:0", "image", ""},
		{"a probe's port", `"port":8080`, `"port":8090`, "registry.k8s.io/coredns/coredns:v1.12.1", "livenessProbe.httpGet.port", "8090"},
		{"the Corefile", "ttl 30", "ttl 5", "registry.k8s.io/coredns/coredns:v1.12.1", "", ""},
	} {
		live, err := old.render(t.Context(), CoreDNS.phase(), unusualNode(t, old))
		must(t, err)
		in := unusualNode(t, target)
		in.Patches = t.TempDir()
		must(t, os.WriteFile(in.Patches+"/corednsdeployment.yaml", []byte("spec: {minReadySeconds: 3}"), 0o600))
		u, err := target.UpgradeAddon(t.Context(), CoreDNS, in, func(path string) (*merge.Value, error) {
			object := live[slices.IndexFunc(live, func(o *merge.Value) bool { return apiPath(o) == path })]
			return merge.Parse([]byte(strings.Replace(string(object.JSON()), test.old, test.new, 1)))
		})
		must(t, err)
		if string(u.To) != test.image || DescribeChanges(u.Conflicts) != test.conflicts || len(u.Objects) != 1 ||
			!strings.Contains(string(u.Objects[0].After), test.keeps) || !strings.Contains(string(u.Objects[0].After), "minReadySeconds: 3") {
			t.Errorf("%s: image %s, conflicts %q, objects %s", test.name, u.To, DescribeChanges(u.Conflicts), u.Objects)
		}
	}
}

func TestAPortThatWasNamedByHandLeavesTheProbesWorking(t *testing.T) {
	old, next := labKubeadm(t, "1.33"), labKubeadm(t, "1.34")
	file := written(t, old, unusualNode(t, old), manifest.Scheduler, "    image:", "    ports:\n    - {name: metrics, containerPort: 10259}\n    image:")
	newer, err := next.NewerDefaults(t.Context(), unusualNode(t, next), file)
	if must(t, err); strings.Contains(DescribeChanges(newer.Changes), "Probe") || DescribeChanges(newer.Conflicts) != "ports" {
		t.Errorf("changes %q, conflicts %q", DescribeChanges(newer.Changes), DescribeChanges(newer.Conflicts))
	}
	for _, author := range []Binary{old, next} {
		h, err := author.ManifestEdits(t.Context(), unusualNode(t, author), file)
		must(t, err)
		must(t, WithPatches(h.Patches, func(dir string) error {
			in := unusualNode(t, next)
			in.Patches = dir
			if got := string(written(t, next, in, manifest.Scheduler).Data); strings.Contains(got, "probe-port") || !strings.Contains(got, "metrics") {
				t.Errorf("with the patches of kubeadm %s, got\n%s", author.Version, got)
			}
			return next.ProvePatches(t.Context(), in, h)
		}))
	}
}
