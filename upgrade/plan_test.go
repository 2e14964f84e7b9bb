package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func skipping(rules ...lint.Rule) []lint.Rule { return rules }

// refusalOf returns a plan's error of some rule, or the zero Finding.
func refusalOf(plan *Plan, rule lint.Rule) lint.Finding {
	for _, f := range plan.Findings {
		if f.Rule == rule && f.Severity == lint.Error {
			return f
		}
	}
	return lint.Finding{}
}

func fileAt(component manifest.Component, tag string) manifest.File {
	return manifest.Parse(string(component)+".yaml", simManifestText("", component, tag))
}

// allowed states the skew policy again, in another way than package skew does.
func allowed(minors map[skew.Member]int) bool {
	for server, at := range minors {
		for other, minor := range minors {
			lag := at - minor
			switch {
			case server.Component != manifest.APIServer:
			case other.Component == manifest.APIServer && lag > 1, other.Component == skew.Kubelet && (lag < 0 || lag > 3):
				return false
			case other.Component == manifest.APIServer || other.Component == skew.Kubelet:
			case (other.Node == server.Node || !other.LocalOnly) && (lag < 0 || lag > 1):
				return false
			}
		}
	}
	return true
}

func TestNoPlanPassesThroughAForbiddenState(t *testing.T) {
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		minors := map[skew.Member]int{}
		f := &facts{node: "cp0", inventory: &cluster.Inventory{Live: true}, health: map[string]health{}}
		localOnly := rapid.Bool().Draw(t, "localOnly")
		for n := range rapid.IntRange(1, 3).Draw(t, "nodes") {
			node, server := fmt.Sprint("cp", n), rapid.IntRange(32, 33).Draw(t, "server")
			kubelet := rapid.IntRange(30, 32).Draw(t, "kubelet")
			minors[skew.Member{Component: skew.Kubelet, Node: node}] = kubelet
			f.inventory.Nodes = append(f.inventory.Nodes, cluster.Node{Name: node, ControlPlane: true, Kubelet: manifest.Version{Major: 1, Minor: kubelet}})
			for _, component := range manifest.Components()[1:] {
				m, minor := skew.Member{Component: component, Node: node}, server
				if component != manifest.APIServer {
					if m.LocalOnly = localOnly; !localOnly || rapid.Bool().Draw(t, "behind") {
						minor = 32
					}
				}
				minors[m] = minor
				m.Version = manifest.Version{Major: 1, Minor: minor}
				f.inventory.Instances = append(f.inventory.Instances, cluster.Instance{Member: m})
				if n == 0 {
					file := fileAt(component, "v"+m.Version.String())
					f.files, f.members, f.health[file.Name()] = f.files.with(file), append(f.members, m), health{up: true, current: true}
				}
			}
		}
		req := Request{Kind: KindUpgrade, To: manifest.Version{Major: 1, Minor: rapid.IntRange(31, 35).Draw(t, "to"), Patch: 1}}
		req.Components = rapid.SliceOfNDistinct(rapid.SampledFrom(manifest.Components()[1:]), 0, 2, rapid.ID).Draw(t, "components")
		p := &planner{facts: f, req: req, state: f.files}
		if err := p.plan(); err != nil || !allowed(minors) {
			t.Fatalf("the cluster is out of range to begin with, or %v", err)
		}

		safe := true
		for _, task := range p.tasks {
			m := skew.Member{Component: task.Component, Node: "cp0", LocalOnly: localOnly && task.Component != manifest.APIServer}
			jump := task.Version.Minor - minors[m]
			minors[m] = task.Version.Minor
			safe = safe && allowed(minors) && (m.Component != manifest.APIServer || jump*jump <= 1)
		}
		refused := slices.ContainsFunc(p.findings, func(f lint.Finding) bool {
			return f.Severity == lint.Error && strings.HasPrefix(string(f.Rule), "skew-")
		})
		if len(p.tasks) > 0 && refused == safe {
			t.Fatalf("safe: %v, but the findings are %+v", safe, p.findings)
		}
		if !refused {
			accepted++
		}
	})
	if accepted == 0 {
		t.Error("no plan was accepted, so nothing was shown")
	}
}

func TestRevert(t *testing.T) {
	const before = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: c\n    args:\n    - --a\n    - --b\n    - --c\n    - --old\n    image: i:1\n"
	edit := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	after := edit(before, "i:1", "i:2", "    - --old\n", "")
	for _, tc := range []struct{ name, current, want string }{
		{"untouched", after, before},
		{"already back", before, before},
		{"an edit elsewhere", edit(after, "--a", "--mine"), edit(before, "--a", "--mine")},
		{"an edit that has been rolled back around", edit(before, "--a", "--mine"), edit(before, "--a", "--mine")},
		{"a comment on the image's line", edit(after, "i:2", `"i:2" # why`), edit(before, "i:1", `"i:1" # why`)},
		{"another image", edit(after, "i:2", "i:3"), ""},
		{"a file that no longer parses", after + "\t", ""},
	} {
		got, err := revert(parse("p", []byte(tc.current)), parse("p", []byte(before)), parse("p", []byte(after)))
		if string(got.Data) != tc.want || (err == nil) != (tc.want != "") {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", tc.name, err, got.Data, tc.want)
		}
	}
	changed := edit(before, "--b", "--new")
	if got, err := revert(parse("p", []byte(edit(before, "--b", "--mine"))), parse("p", []byte(before)), parse("p", []byte(changed))); err == nil {
		t.Errorf("an edit of the very same line was merged:\n%s", got.Data)
	}
}

func TestDrainTime(t *testing.T) {
	for _, tc := range []struct {
		component manifest.Component
		flags     string
		alone     bool
		override  *time.Duration
		cut       bool
	}{
		{manifest.APIServer, "", true, nil, true},
		{manifest.APIServer, "--audit-log-path=/a, ", true, nil, true},
		{manifest.APIServer, "", false, nil, false},
		{manifest.APIServer, "--shutdown-delay-duration=10s, ", true, nil, false},
		{manifest.APIServer, "--audit-log-mode=batch, ", true, nil, false},
		{manifest.APIServer, "--audit-webhook-config-file=/a, ", true, nil, false},
		{manifest.APIServer, "--audit-webhook-config-file=/a, --audit-webhook-mode=blocking, ", true, nil, true},
		{manifest.APIServer, "--shutdown-delay-duration=10s, ", false, new(defaultDrain), true},
		{manifest.Etcd, "", true, new(defaultDrain), false},
		{manifest.ControllerManager, "", true, new(defaultDrain), false},
	} {
		start := "command: [" + string(tc.component) + ", "
		file := parse("f", []byte(strings.Replace(string(fileAt(tc.component, "v1.34.0").Data), start, start+tc.flags, 1)))
		if drain, cut := drainTime(file, tc.alone, tc.override); cut != tc.cut || cut && drain != defaultDrain {
			t.Errorf("%+v: got %s, %v", tc, drain, cut)
		}
	}
}

func TestAnInterimManifestIsTheSameButForOneLabel(t *testing.T) {
	for _, metadata := range []string{
		"metadata: {name: p}", "metadata: {name: p, labels: {}}", "metadata: {name: p, labels: {a: b}}",
		"metadata:\n  name: p", "metadata:\n  labels: {}\n  name: p", "metadata:\r\n  name: p\r\n  labels:\r\n    # note\r\n    a: b",
	} {
		file := parse("p", []byte("apiVersion: v1\nkind: Pod\n"+metadata+"\nspec: {containers: [{name: c}]}"))
		interim, _, ok := interimFor("", file)
		if plain, label := withoutInterim(interim); !ok || interim.Pod.Labels[label] == "" || string(plain.Data) != string(file.Data) {
			t.Errorf("%q: got %q, and back from that %q", metadata, interim.Data, plain.Data)
		}
	}
}
