//go:build e2e

package e2e_test

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestPruning checks what the history keeps under the lowest --keep.
func TestPruning(t *testing.T) {
	runIsolated(t, oneNode, scenario{"the source of a restore", restoreSourceIsKept})
	runIsolated(t, olderNode, scenario{"a minor", minorIsKept})
}

// changeScheduler makes a quick run that swaps a pod and ends well, so that no earlier run is the last good one.
func changeScheduler(t *testing.T, node *lab.Node, flags ...string) {
	t.Helper()
	node.WriteFile("/root/scheduler.yaml", node.ReadFile(lab.Manifest(scheduler)))
	node.Replace("/root/scheduler.yaml", "    - --leader-elect=true\n", "    - --leader-elect=true\n    - --v=1\n")
	change(t, node, exitDone, append([]string{"apply", "/root/scheduler.yaml"}, flags...)...).results("scheduler done")
}

// wantKept checks which runs the history lists, and the reason that it gives for keeping each.
func wantKept(t *testing.T, node *lab.Node, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, run := range historyOf(t, node) {
		got[run.ID] = run.Kept
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the history keeps %v, want %v", got, want)
	}
}

func wantSnapshot(t *testing.T, node *lab.Node, path string) (size int64) {
	t.Helper()
	result := node.Run("stat", "--format=%s", path)
	size, err := strconv.ParseInt(strings.TrimSpace(result.Stdout), 10, 64)
	if err != nil || size == 0 {
		t.Fatalf("the snapshot %q is gone: %v", path, result)
	}
	return size
}

func restoreSourceIsKept(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	snapshot := change(t, node, exitDone, "upgrade", "--etcd=3.6.12").step("etcd").Snapshot
	changeScheduler(t, node)
	change(t, node, exitDone, "etcd", "restore", snapshot, "--keep=1")
	wantSnapshot(t, node, snapshot)
	wantKept(t, node, map[string]string{"1": "restore-source", "2": "last-good", "3": "recent"})
}

func minorIsKept(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	snapshot := change(t, node, exitDone, "upgrade", "--to=1.34.0", "--etcd=3.6.12").step("etcd").Snapshot
	changeScheduler(t, node, "--keep=1")
	change(t, node, exitDone, "restart", scheduler, "--keep=1")
	change(t, node, exitDone, "restart", scheduler, "--keep=1")
	size := wantSnapshot(t, node, snapshot)
	kept := map[string]string{"1": "minor", "2": "last-good", "4": "recent"}
	wantKept(t, node, kept)
	if runs := historyOf(t, node); runs[0].Size < size || runs[1].Size <= 0 || runs[1].Size >= size {
		t.Errorf("the history is %+v, but only run 1 holds a snapshot, of %d bytes", runs, size)
	}

	node.Must("kubestep", "history", "remove", "1", "--dry-run")
	wantSnapshot(t, node, snapshot)
	wantKept(t, node, kept)
	node.Must("kubestep", "history", "remove", "1", "--yes")
	node.Must("test", "!", "-e", runDirectory("1"))
	delete(kept, "1")
	wantKept(t, node, kept)
}

func unfinishedRunIsNotRemoved(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	run := node.StartKubestep(slices.Concat([]string{"restart", scheduler}, unattended)...)
	run.WaitForOutput("stopping kube-scheduler")
	kill(t, run)
	if result := node.Kubestep("history", "remove", "1", "--yes"); result.Code != exitRefused {
		t.Errorf("want the removal refused: %v", result)
	}
	wantOnlyRun(t, node, "unfinished")
	change(t, node, exitDone, "restart", scheduler).results("scheduler done")
}

var timeOfDay = regexp.MustCompile(`\d\d:\d\d:\d\d`)

func logsWithoutSecrets(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	const envSecret, hookSecret = "secret-in-the-env", "secret-in-the-hook"
	node.WriteFile("/root/scheduler.yaml", node.ReadFile(lab.Manifest(scheduler)))
	node.Replace("/root/scheduler.yaml", "    image: ", "    env: [{name: TOKEN, value: "+envSecret+"}]\n    image: ")
	hooks := []string{"--before-step=: " + hookSecret, "--after-step=: " + hookSecret}
	verbose := change(t, node, exitDone, append([]string{"apply", "/root/scheduler.yaml", "--verbose"}, hooks...)...)
	quiet := change(t, node, exitDone, append([]string{"rollback"}, hooks...)...)
	if strings.Contains(quiet.result.Stderr, "API request") {
		t.Errorf("the log is printed without --verbose: %v", quiet.result)
	}

	clientKey := node.Must("kubectl", "config", "view", "--raw", "-o", "jsonpath={.users[0].user.client-key-data}")
	secrets := []string{envSecret, hookSecret, clientKey, "PRIVATE KEY"}
	logs := map[string]string{"the output of --verbose": verbose.result.Stderr}
	for _, run := range []string{verbose.Run, quiet.Run} {
		path := runDirectory(run) + "/run.log"
		logs[path] = node.ReadFile(path)
		if mode := node.Must("stat", "--format=%a", path); mode != "600" {
			t.Errorf("%s has the mode %s, want 600", path, mode)
		}
	}
	for name, log := range logs {
		// A call to the API and a decision about the step stand for the two kinds of entry.
		for _, text := range []string{"API request", "phase"} {
			if !slices.ContainsFunc(strings.Split(log, "\n"), func(line string) bool {
				return strings.Contains(line, text) && timeOfDay.MatchString(line)
			}) {
				t.Errorf("%s has no line with %q and a time:\n%s", name, text, log)
			}
		}
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(log, secret) }) {
			t.Errorf("%s holds a secret:\n%s", name, log)
		}
	}
}
