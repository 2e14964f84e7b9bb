package kubeadm

import (
	"strings"
	"testing"

	"kubestep/manifest/merge"
)

func TestMigrateCorefile(t *testing.T) {
	const deprecated = ".:53 {\n    kubernetes cluster.local {\n        upstream\n    }\n    proxy . /etc/resolv.conf\n}\n"
	for _, test := range []struct {
		upgrade    AddonUpgrade
		want, note string
	}{
		{AddonUpgrade{From: "coredns:1.3.1", To: "coredns:1.6.2"}, "forward . /etc/resolv.conf", "is migrated"},
		{AddonUpgrade{From: "coredns:v1.12.0", To: "coredns:v1.99.0"}, deprecated, "no migration"},
	} {
		configMap, err := merge.Parse([]byte(`{"data": {"Corefile": ` + string(merge.String(deprecated).JSON()) + `}}`))
		must(t, err)
		got := test.upgrade.migrateCorefile(configMap).At("data", "Corefile").Text()
		if !strings.Contains(got, test.want) || !strings.Contains(strings.Join(test.upgrade.Notes, " "), test.note) {
			t.Errorf("to %s: got %q with the notes %q", test.upgrade.To, got, test.upgrade.Notes)
		}
	}
}

func TestDescribePathShowsNoArgumentThatMayBeASecret(t *testing.T) {
	for want, path := range map[string]merge.Path{
		"command.--v":          {"spec", "containers", "etcd", "command", "--v"},
		"command":              {"spec", "containers", "etcd", "command", "hunter2"},
		"spec.containers.logs": {"spec", "containers", "logs"},
	} {
		if got := DescribePath(path); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
