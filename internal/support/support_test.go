package support

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestEvidenceFor(t *testing.T) {
	for node, want := range map[Node]Evidence{
		{"containerd", "v2.1.4", "systemd", 2, AppArmor}:         Run,
		{"containerd", "2.0.0", "systemd", 1, SELinuxPermissive}: Run,
		{"containerd", "1.7.27", "systemd", 2, AppArmor}:         Untested,
		{"containerd", "1.6.20~ds1", "systemd", 1, NoModule}:     Untested,
		{"cri-o", "1.34.1", "systemd", 1, NoModule}:              Modelled,
		{"cri-o", "1.34.1", "systemd", 2, SELinux}:               Untested,
		{"", "", "systemd", 1, NoModule}:                         Untested,
	} {
		if got := EvidenceFor(node); got != want {
			t.Errorf("%v: got %s, want %s", node, got, want)
		}
	}
}

func TestTheDocsListEveryKind(t *testing.T) {
	nodes := "| `LAB_NODE` | Runtime | cgroup driver | cgroup | Security module | Tested | Note |\n|---|---|---|---|---|---|---|\n"
	for _, n := range Nodes {
		nodes += fmt.Sprintf("| `%s` | %s | %s | v%d | %s | %s | %s |\n", n.Name,
			strings.Trim(n.Runtime+" "+n.Version, " ."), n.CgroupDriver, n.CgroupVersion, n.Security, n.Evidence, n.Note)
	}
	shapes := "| `LAB_SHAPE` | Cluster |\n|---|---|\n"
	for _, s := range Shapes {
		shapes += fmt.Sprintf("| `%s` | %s |\n", s.Name, s.Description)
	}
	page, err := os.ReadFile("../../docs/support.md")
	for _, table := range []string{nodes, shapes} {
		if !strings.Contains(string(page), table+"\n") {
			t.Errorf("docs/support.md (%v) must have this table:\n%s", err, table)
		}
	}
}
