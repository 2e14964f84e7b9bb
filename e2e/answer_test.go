//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// answer is the JSON of a command that plans or changes, as a script would read it.
type answer struct {
	Changed                                         bool
	Fingerprint, Run, Resumes, Outcome, Error, Hint string
	Unit                                            string
	Findings                                        []struct{ Rule, Severity, File, Message, Hint string }
	Steps                                           []struct {
		Component, From, To, Result, Action, Diff, Snapshot, Error string
		Log, Journal                                               []string
	}
	Owed []struct{ Nodes, Commands []string }

	t      *testing.T
	result lab.Result
}

// unattended are the flags of a run that asks nothing and does not linger.
var unattended = []string{"--yes", "--settle=0s", "-o", "json"}

// change runs a command unattended, and fails the test on another exit code.
func change(t *testing.T, node *lab.Node, code int, args ...string) answer {
	t.Helper()
	return readAnswer(t, node.Kubestep(slices.Concat(args[:1], unattended, args[1:])...), code)
}

func readAnswer(t *testing.T, result lab.Result, code int) answer {
	t.Helper()
	a := answer{t: t, result: result}
	if err := json.Unmarshal([]byte(result.Stdout), &a); err != nil || result.Code != code {
		t.Fatalf("want exit code %d and one JSON object (%v): %v", code, err, result)
	}
	t.Logf("%s\n%s", strings.Join(result.Args, " "), result.Stderr)
	return a
}

// results checks each step's result, in order.
func (a answer) results(want ...string) answer {
	a.t.Helper()
	var got []string
	for _, step := range a.Steps {
		got = append(got, fmt.Sprintf("%s %s", strings.TrimPrefix(step.Component, "kube-"), step.Result))
	}
	if !slices.Equal(got, want) {
		a.t.Fatalf("steps are %q, want %q: %v", got, want, a.result)
	}
	return a
}

// finds checks for a finding.
func (a answer) finds(severity, rule string) answer {
	a.t.Helper()
	for _, f := range a.Findings {
		if f.Rule == rule && f.Severity == severity {
			return a
		}
	}
	a.t.Fatalf("no %s of rule %s: %v", severity, rule, a.result)
	return a
}

// says checks for text anywhere in the output.
func (a answer) says(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if !strings.Contains(a.result.Stdout+a.result.Stderr, text) {
			a.t.Fatalf("it does not say %q: %v", text, a.result)
		}
	}
	return a
}

// manifestsOf stands for every name, mode and byte in the manifests directory.
func manifestsOf(node *lab.Node) string {
	return node.MustSh(`cd /etc/kubernetes/manifests; find . -mindepth 1 -printf '%p %m %U %y\n' | sort; sha256sum -- *`)
}

func wantManifests(t *testing.T, node *lab.Node, want string) {
	t.Helper()
	if got := manifestsOf(node); got != want {
		t.Fatalf("the manifests are\n%s\nwant\n%s", got, want)
	}
}

func wantInKubeadmConfig(t *testing.T, node *lab.Node, line string) {
	t.Helper()
	if config := node.MustSh("kubectl -n kube-system get configmap kubeadm-config -o yaml"); !strings.Contains(config, line) {
		t.Fatalf("kubeadm-config lacks %q:\n%s", line, config)
	}
}

func wantNoWriteLost(t *testing.T, load *lab.Load) {
	t.Helper()
	report := load.Stop()
	if report.Lost > 0 || report.Acknowledged == 0 || !report.Recovered {
		t.Fatalf("the load saw %+v", report)
	}
	t.Logf("%d writes acknowledged and none lost; outage %s, longest gap %s", report.Acknowledged, report.Outage, report.LongestGap)
}

// scenario is one of several subtests that share a node, each leaving it healthy for the next.
type scenario struct {
	name string
	run  func(*testing.T, *lab.Cluster, *lab.Node)
}

func runScenarios(t *testing.T, cluster *lab.Cluster, scenarios ...scenario) {
	for _, s := range scenarios {
		if !t.Run(s.name, func(t *testing.T) { s.run(t, cluster.With(t), cluster.Nodes[0].With(t)) }) {
			return
		}
	}
}
