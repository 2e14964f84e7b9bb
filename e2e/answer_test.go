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
	EtcdRoute                                       []string
	Findings                                        []finding
	Steps                                           []step
	Rehearsal                                       rehearsal
	Restore                                         struct{ ID, Prepared, NextStage string }
	Owed                                            []struct{ Nodes, Commands []string }

	t      *testing.T
	result lab.Result
}

type rehearsal struct {
	Result                 string
	Seconds, OutageSeconds float64
	ResourcesListed        int
}

type step struct {
	Component, From, To, Result, Action, Diff, Snapshot, Error string
	Log, Journal, Notes                                        []string
	Files                                                      []struct{ Path, Diff, KeptAs string }
}

type finding struct {
	Rule, Severity, File, Message, Hint string
	Line                                int
}

// The exit codes of kubestep, and that of a process which SIGKILL ended.
const (
	exitDone        = 0
	exitUsage       = 2
	exitRefused     = 3
	exitUndone      = 4
	exitFailed      = 5
	exitLocked      = 6
	exitInterrupted = 130
	exitKilled      = 137
)

const (
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
)

// unattended are the flags of a run that asks nothing and ends without a settle time.
var unattended = []string{"--yes", "--settle=0s", "-o", "json"}

// unrehearsed lets a fault that the rehearsal would find reach the real pod.
const unrehearsed = "--rehearse=false"

// withoutStandIn lets a fault that the stand-in would show reach the real API server.
const withoutStandIn = "--stand-in=false"

// change runs a command unattended, and fails the test on another exit code.
func change(t *testing.T, node *lab.Node, code int, args ...string) answer {
	t.Helper()
	return readAnswer(t, node.Kubestep(slices.Concat(args, unattended)...), code)
}

// readAnswer decodes a command's output, and fails the test unless the command ended with one of the codes.
func readAnswer(t *testing.T, result lab.Result, codes ...int) answer {
	t.Helper()
	a := answer{t: t, result: result}
	if err := json.Unmarshal([]byte(result.Stdout), &a); err != nil || !slices.Contains(codes, result.Code) {
		t.Fatalf("want an exit code in %v and one JSON object (%v): %v", codes, err, result)
	}
	t.Logf("%s\n%s", strings.Join(result.Args, " "), result.Stderr)
	return a
}

// results checks each step's result, in order. The renewal that an upgrade begins with counts only if it is wanted.
func (a answer) results(want ...string) answer {
	a.t.Helper()
	var got []string
	for _, step := range a.Steps {
		if step.Action == "renew-certs" && !strings.HasPrefix(want[0], "renew-certs") {
			continue
		}
		got = append(got, fmt.Sprintf("%s %s", strings.TrimPrefix(step.Component, "kube-"), step.Result))
	}
	if !slices.Equal(got, want) {
		a.t.Fatalf("steps are %q, want %q: %v", got, want, a.result)
	}
	return a
}

// step returns the first step for a component, or an empty one.
func (a answer) step(component string) step {
	if i := slices.IndexFunc(a.Steps, func(s step) bool { return s.Component == component }); i >= 0 {
		return a.Steps[i]
	}
	return step{}
}

// finding returns a finding, and fails the test if there is none like it.
func (a answer) finding(severity, rule string) finding {
	a.t.Helper()
	i := slices.IndexFunc(a.Findings, func(f finding) bool { return f.Rule == rule && f.Severity == severity })
	if i < 0 {
		a.t.Fatalf("no %s of rule %s: %v", severity, rule, a.result)
	}
	return a.Findings[i]
}

// finds checks for a finding.
func (a answer) finds(severity, rule string) answer {
	a.t.Helper()
	a.finding(severity, rule)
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

// manifestsOf returns a text that changes with any name, mode or byte in the manifests directory.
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

// wantEtcdPin checks the tag that kubeadm-config sets for etcd, which is empty if kubeadm is left to choose.
func wantEtcdPin(t *testing.T, node *lab.Node, want string) {
	t.Helper()
	got := node.MustSh(`kubectl -n kube-system get configmap kubeadm-config -o yaml | sed -n 's/ *imageTag: //p'`)
	if got != want {
		t.Fatalf("kubeadm-config pins etcd to %q, want %q", got, want)
	}
}

func wantNoWriteLost(t *testing.T, load *lab.Load) {
	t.Helper()
	report := load.Stop()
	if report.Lost > 0 || report.Acknowledged == 0 || !report.Recovered {
		t.Fatalf("the load saw %+v", report)
	}
	t.Logf("%d writes acknowledged and none lost; outage %s, longest gap %s, %d failed requests, %s with no controller manager",
		report.Acknowledged, report.Outage, report.LongestGap, len(report.Failures), report.NoControllerManager)
}

// storedRun is one run in the JSON of `kubestep history`.
type storedRun struct {
	ID, Outcome, Kept string
	Size              int64
}

func historyOf(t *testing.T, node *lab.Node) []storedRun {
	t.Helper()
	var history struct{ Runs []storedRun }
	if err := json.Unmarshal([]byte(node.Must("kubestep", "history", "-o", "json")), &history); err != nil {
		t.Fatalf("reading the history: %v", err)
	}
	return history.Runs
}

func runDirectory(id string) string { return "/var/lib/kubestep/runs/" + id }

func wantVersion(t *testing.T, node *lab.Node, component, version string) {
	t.Helper()
	if got := node.Version(component); got != version {
		t.Fatalf("%s on %s runs %s, want %s", component, node.Name, got, version)
	}
}

// wantClients checks the release of the API server's two clients, the controller manager and the scheduler.
func wantClients(t *testing.T, node *lab.Node, version string) {
	t.Helper()
	wantVersion(t, node, controllerManager, version)
	wantVersion(t, node, scheduler, version)
}

// wantOnlyFourManifests checks that a run has left no stand-in, parked manifest or interim label behind.
func wantOnlyFourManifests(node *lab.Node) {
	node.MustSh(`cd /etc/kubernetes/manifests; ls -A
		test "$(ls | wc -l)" = 4
		test ! -e .kubestep-parked-etcd.yaml
		if grep kubestep ./*; then exit 1; fi`)
}

// route checks the releases that --etcd auto goes through.
func (a answer) route(want ...string) answer {
	a.t.Helper()
	if !slices.Equal(a.EtcdRoute, want) {
		a.t.Fatalf("etcd's route is %q, want %q: %v", a.EtcdRoute, want, a.result)
	}
	return a
}
