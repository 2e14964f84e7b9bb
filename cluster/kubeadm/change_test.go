package kubeadm

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const stored = `apiServer:
  certSANs:
  - api.example
apiVersion: kubeadm.k8s.io/v1beta4
dns: {}
etcd:
  local:
    dataDir: /var/lib/etcd
imageRepository: registry.k8s.io
kind: ClusterConfiguration
# Pinned by the platform team.
kubernetesVersion: v1.33.4
networking:
  dnsDomain: cluster.local
`

func TestEditAndUndo(t *testing.T) {
	config, err := ParseConfig(stored)
	must(t, err)
	for _, test := range []struct {
		field          Field
		to, old, added string
	}{
		{KubernetesVersion, "v1.34.3", "v1.33.4", "v1.34.3"},
		{ImageRepository, "mirror.example:5000/k8s", "registry.k8s.io", "mirror.example:5000/k8s"},
		{EtcdImageTag, "3.6.5-0", "/var/lib/etcd\n", "/var/lib/etcd\n    imageTag: 3.6.5-0\n"},
		{EtcdImageTag, "3.6", "/var/lib/etcd\n", "/var/lib/etcd\n    imageTag: \"3.6\"\n"},
	} {
		change, needed := config.Change(test.field, test.to)
		edited, err := Edit(stored, change)
		must(t, err)
		if diff := cmp.Diff(strings.Replace(stored, test.old, test.added, 1), edited); !needed || diff != "" {
			t.Errorf("%+v (needed: %v): %s", change, needed, diff)
		}
		if again, err := Edit(edited, change); again != edited || err != nil {
			t.Errorf("%+v cannot be repeated: %v\n%s", change, err, again)
		}
		if undone, err := Edit(edited, change.Undo()); undone != stored || err != nil {
			t.Errorf("%+v is not undone: %v\n%s", change, err, undone)
		}
	}
}

func TestEditMakesMissingSections(t *testing.T) {
	for _, text := range []string{"kind: ClusterConfiguration\n", "etcd:\nkind: ClusterConfiguration\n", `{"kind": "ClusterConfiguration", "etcd": {}}`} {
		edited, err := Edit(text, Change{Field: EtcdImageTag, To: "3.6.5-0"})
		must(t, err)
		if config, err := ParseConfig(edited); err != nil || config.Get(EtcdImageTag) != "3.6.5-0" {
			t.Errorf("%q became %q: %v", text, edited, err)
		}
	}
}

func TestEditRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "holds no ClusterConfiguration",
		"kind: InitConfiguration": "holds no ClusterConfiguration",
		"kind: [":                 "kubeadm-config: ",
		"{kind: ClusterConfiguration, etcd: {external: {endpoints: [a]}}}":                       "etcd is external",
		"{kind: ClusterConfiguration, dns: &shared {imageTag: x}, etcd: {local: *shared}}":       "YAML anchor",
		"kind: ClusterConfiguration\netcd: {local: {imageTag: a}}\netcd: {local: {imageTag: b}}": "had no effect",
	} {
		if _, err := Edit(text, Change{Field: EtcdImageTag, To: "3.6.5-0"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
