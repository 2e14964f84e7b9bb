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
	soakRounds = flag.Int("soak", 0, "interrupt this many upgrades at random instants, instead of one of each kind")
	soakSeed   = flag.Uint64("seed", 1, "seed of the soak's instants")
)

type interruption struct {
	name string
	// cue is the progress line at which CI strikes.
	cue    string
	strike func(*lab.Node, *lab.Process)
}

func sending(signal syscall.Signal) func(*lab.Node, *lab.Process) {
	// The run may have ended already.
	return func(node *lab.Node, run *lab.Process) { node.Sh(fmt.Sprintf("kill -%d %d", signal, run.PID)) }
}

func restarting(unit string) func(*lab.Node, *lab.Process) {
	return func(node *lab.Node, _ *lab.Process) { node.Must("systemctl", "restart", unit) }
}

var interruptions = []interruption{
	{"SIGHUP", "stopping kube-", sending(syscall.SIGHUP)},
	{"SIGKILL", "waiting for the kubelet to clear", sending(syscall.SIGKILL)},
	{"reboot", "starting kube-", func(node *lab.Node, _ *lab.Process) { node.Reboot() }},
	{"kubelet restart", "waiting for the kubelet to clear", restarting("kubelet")},
	{"containerd restart", "starting kube-", restarting("containerd")},
}

// TestInterruptions strikes the API server's step once in each way. With -soak it
// strikes whole upgrades at random instants, every third one behind a stand-in.
func TestInterruptions(t *testing.T) {
	node := lab.Start(t, lab.Options{Version: "1.34.0"}).Nodes[0]
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	struck, reruns := map[string]int{}, map[string]int{}
	want := max(*soakRounds, len(interruptions))
	for round, missed := 0, 0; round-missed < want; round++ {
		kind, version := interruptions[round%len(interruptions)], []string{"1.34.3", "1.34.0"}[round%2]
		args, name := []string{"upgrade", "--to=" + version}, kind.name
		await := func(run *lab.Process) { run.WaitForOutput(kind.cue) }
		if *soakRounds == 0 {
			args = append(args, "--component=kube-apiserver")
		} else {
			span := 22 * time.Second
			if round%3 == 2 {
				args, name, span = append(args, "--stand-in", "--drain=2s"), name+", stand-in", 30*time.Second
			}
			delay := time.Duration(random.Int64N(int64(span))).Round(time.Millisecond)
			await = func(run *lab.Process) {
				for start := time.Now(); time.Since(start) < delay && !run.Exited(); {
					time.Sleep(5 * time.Millisecond)
				}
			}
			name = fmt.Sprintf("%s at %s", name, delay)
		}
		if !t.Run(name, func(t *testing.T) {
			inTime, rerun := interrupt(t, node.With(t), kind, await, args)
			if !inTime {
				missed++
			} else if struck[kind.name]++; rerun {
				reruns[kind.name]++
			}
			if got := node.Version("kube-apiserver"); got != version {
				t.Fatalf("the API server runs %s, want %s", got, version)
			}
			if *soakRounds > 0 {
				node.With(t).RequireKubernetes(version)
			}
		}) {
			return
		}
	}
	t.Logf("%d upgrades interrupted, all healthy in the end with no write lost: %v; reruns needed: %v", want, struck, reruns)
}

// interrupt strikes one run, and reports whether it was still going, and whether it took a second to finish the job.
func interrupt(t *testing.T, node *lab.Node, kind interruption, await func(*lab.Process), args []string) (inTime, rerun bool) {
	// The writer notes each acknowledgement on the host, where a reboot does not lose it.
	const writer = `while :; do kubectl --request-timeout=3s create -o name -f - <<<'{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "soak-"}}' >>/share/acknowledged 2>/dev/null; sleep 0.3; done`
	writing := node.Start("bash", "-c", writer)
	node.Start("kubectl", "get", "namespaces", "--watch")

	run := node.StartKubestep(slices.Concat(args, unattended)...)
	await(run)
	if inTime = !run.Exited(); !inTime {
		t.Log("the run had ended before the strike")
	}
	kind.strike(node, run)
	result := run.Wait()
	t.Logf("exit code %d\n%s", result.Code, result.Stderr)
	if rerun = result.Code != 0; rerun {
		if kind.name == "SIGHUP" && result.Stderr != "" {
			t.Fatalf("a hang-up stopped the run: %v", result)
		}
		change(t, node, 0, args...)
	}
	if !writing.Exited() {
		writing.Signal(syscall.SIGKILL)
	}

	node.Eventually("kubectl get --raw=/readyz")
	if a := change(t, node, 0, append(args, "--dry-run")...); a.Resumes != "" || len(a.Steps) == 0 || a.Steps[0].Result != "unchanged" {
		t.Fatalf("there is still something to do: %v", a.result)
	}
	node.MustSh(`test "$(ls /etc/kubernetes/manifests | wc -l)" = 4
		if grep -r kubestep /etc/kubernetes/manifests/*; then exit 1; fi
		test -s /share/acknowledged
		lost=$(comm -23 <(sort /share/acknowledged) <(kubectl get configmaps -o name | sort))
		test -z "$lost" || { echo "lost: $lost"; exit 1; }
		pkill -x kubectl || true`)
	return inTime, rerun
}
