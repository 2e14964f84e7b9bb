//go:build e2e

package e2e_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"kubestep/e2e/lab"
)

var (
	soakRounds = flag.Int("soak", 5, "the number of upgrades that TestSoak interrupts")
	soakSeed   = flag.Uint64("seed", 0, "the seed of TestSoak's instants; 0 picks a fresh one")
)

// An interruption is one way to disturb a run.
type interruption struct {
	name string
	// cue is the progress line at which TestInterruptions does it.
	cue string
	// apply disturbs the run, and reports whether the run was still going at that moment.
	apply func(*lab.Node, *lab.Process) (inTime bool)
}

var (
	sighup = interruption{"SIGHUP", "stopping kube-", func(node *lab.Node, run *lab.Process) bool {
		return node.Sh(fmt.Sprint("kill -HUP ", run.PID)).Code == 0
	}}
	sigkill = interruption{"SIGKILL", "waiting for the kubelet to remove", func(node *lab.Node, run *lab.Process) bool {
		node.Sh(fmt.Sprint("kill -KILL ", run.PID))
		return run.Wait().Code == exitKilled
	}}
	reboot = interruption{"reboot", "starting kube-", func(node *lab.Node, run *lab.Process) bool {
		node.Reboot()
		return run.Wait().Code == exitKilled
	}}
	kubeletRestart    = interruption{"kubelet restart", "waiting for the kubelet to remove", restarting("kubelet")}
	containerdRestart = interruption{"containerd restart", "starting kube-", restarting("containerd")}
)

func restarting(unit string) func(*lab.Node, *lab.Process) bool {
	return func(node *lab.Node, run *lab.Process) bool {
		return node.MustSh(fmt.Sprintf("if kill -0 %d; then echo running; fi; systemctl restart %s", run.PID, unit)) == "running"
	}
}

// kill sends SIGKILL to a run, and fails the test unless that is what ended it.
func kill(t *testing.T, run *lab.Process) {
	t.Helper()
	run.Signal(syscall.SIGKILL)
	if result := run.Wait(); result.Code != exitKilled {
		t.Fatalf("the run ended before SIGKILL reached it: %v", result)
	}
}

// TestInterruptions disturbs the API server's upgrade once in each way.
func TestInterruptions(t *testing.T) {
	var scenarios []scenario
	for _, kind := range []interruption{sighup, sigkill, reboot, kubeletRestart, containerdRestart} {
		scenarios = append(scenarios, scenario{kind.name, func(t *testing.T, _ *lab.Cluster, node *lab.Node) {
			args := []string{"upgrade", "--to=1.34.3", "--component=kube-apiserver"}
			interruptAPIServerStep(t, node, kind, args...)
			wantNothingToDo(t, node, args)
			wantVersion(t, node, apiServer, "1.34.3")
		}})
	}
	runIsolated(t, oneNode, scenarios...)
}

func interruptAPIServerStep(t *testing.T, node *lab.Node, kind interruption, args ...string) {
	t.Helper()
	if inTime, _ := interrupt(t, node, kind, args, func(run *lab.Process) { run.WaitForOutput(kind.cue) }); !inTime {
		t.Fatalf("the run ended before the %s, so nothing was tested", kind.name)
	}
}

// TestSoak interrupts whole upgrades at random instants, every third one without a stand-in. All rounds use one
// node, since what earlier rounds leave on it is part of the test.
func TestSoak(t *testing.T) {
	seed := *soakSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	kinds := []interruption{sighup, sigkill, reboot, kubeletRestart, containerdRestart}
	node := lab.Start(t, oneNode).Nodes[0]
	interrupted, reruns := map[string]int{}, map[string]int{}

	// An attempt that comes too late does not count, and the next one tries the same kind of interruption.
	for attempt, round := 0, 0; round < *soakRounds; attempt++ {
		if attempt >= 10+3**soakRounds {
			t.Fatalf("only %d of %d attempts came before the end of their run", round, attempt)
		}
		kind, version := kinds[round%len(kinds)], []string{"1.34.3", "1.34.0"}[attempt%2]
		args, span := []string{"upgrade", "--to=" + version}, 36*time.Second
		if round%3 == 2 {
			args, span = append(args, withoutStandIn), 26*time.Second
		}
		delay := time.Duration(random.Int64N(int64(span))).Round(time.Millisecond)
		t.Logf("round %d: %s at %s into %q", round+1, kind.name, delay, args)
		inTime, rerun := interrupt(t, node, kind, args, func(run *lab.Process) {
			for start := time.Now(); time.Since(start) < delay && !run.Exited(); {
				time.Sleep(5 * time.Millisecond)
			}
		})
		wantNothingToDo(t, node, args)
		node.RequireKubernetes(version)
		if inTime {
			round++
			interrupted[kind.name]++
		}
		if inTime && rerun {
			reruns[kind.name]++
		}
	}
	t.Logf("%d upgrades interrupted, all healthy in the end with no write lost: %v; reruns needed: %v",
		*soakRounds, interrupted, reruns)
}

// writer notes each acknowledged write on the host, where a reboot of the node does not lose the note.
const writer = `while :; do
	kubectl --request-timeout=3s create -o name -f - >>/share/acknowledged 2>/dev/null \
		<<<'{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "soak-"}}'
	sleep 0.3
done`

// interrupt disturbs one run under writes, when await returns, and runs the command again if it failed.
// It reports whether the interruption came before the end of the run, and whether the second command was needed.
func interrupt(t *testing.T, node *lab.Node, kind interruption, args []string, await func(*lab.Process)) (inTime, rerun bool) {
	t.Helper()
	clients := []*lab.Process{node.Start("bash", "-c", writer), node.Start("kubectl", "get", "namespaces", "--watch")}
	node.Eventually("test -s /share/acknowledged")

	run := node.StartKubestep(slices.Concat(args, unattended)...)
	await(run)
	inTime = kind.apply(node, run)
	result := run.Wait()
	t.Logf("exit code %d\n%s", result.Code, result.Stderr)
	rerun = result.Code != exitDone
	// A program that has printed nothing may not have set up its signal handling yet.
	if rerun && kind.name == sighup.name && result.Stderr != "" {
		t.Fatalf("a hang-up stopped the run: %v", result)
	}
	if rerun {
		change(t, node, exitDone, args...)
	}
	for _, client := range clients {
		if !client.Exited() {
			node.Sh(fmt.Sprint("kill -KILL ", client.PID))
		}
	}

	node.Eventually("kubectl get --raw=/readyz")
	wantOnlyFourManifests(node)
	node.MustSh(`sort /share/acknowledged >/root/acknowledged
		lost=$(comm -23 /root/acknowledged <(kubectl get configmaps -o name | sort))
		test -z "$lost" || { echo "lost: $lost"; exit 1; }`)
	return inTime, rerun
}

func wantNothingToDo(t *testing.T, node *lab.Node, args []string) {
	t.Helper()
	a := change(t, node, exitDone, slices.Concat(args, []string{"--dry-run"})...)
	if a.Resumes != "" || len(a.Steps) == 0 || a.Steps[0].Result != "unchanged" {
		t.Fatalf("there is still something to do: %v", a.result)
	}
}
