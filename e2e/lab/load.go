package lab

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kubestep/e2e/lab/outage"
)

// Load is the program e2e/cmd/load, running on a node.
type Load struct{ process *Process }

// APIServer is the host and port of the node's own API server.
func (n *Node) APIServer() string { return n.Address + ":6443" }

// StartLoad returns once the node holds 5 watches open and writes every 50 ms. It uses the given servers
// (host:port), moving on when one fails, or else its own API server.
func (n *Node) StartLoad(servers ...string) *Load {
	n.t.Helper()
	if len(servers) == 0 {
		servers = []string{n.APIServer()}
	}
	return n.startLoad(servers...)
}

// StartLoadWithPods also measures the time with no scheduler.
func (n *Node) StartLoadWithPods(server string) *Load {
	n.t.Helper()
	return n.startLoad("-pods", server)
}

func (n *Node) startLoad(arguments ...string) *Load {
	n.t.Helper()
	loadProgram.install(n.t)
	process := n.Start(append([]string{"load"}, arguments...)...)
	process.WaitForOutput("load: running")
	return &Load{process}
}

// NotReadySince returns the nodes that are not Ready, or have not been so at some time since then.
func (n *Node) NotReadySince(since time.Time) (names []string) {
	n.t.Helper()
	var nodes corev1.NodeList
	if err := json.Unmarshal([]byte(n.Must("kubectl", "get", "nodes", "-o", "json")), &nodes); err != nil {
		n.t.Fatalf("reading the nodes: %v", err)
	}
	stayedReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && c.LastTransitionTime.Time.Before(since)
	}
	for _, node := range nodes.Items {
		if !slices.ContainsFunc(node.Status.Conditions, stayedReady) {
			names = append(names, node.Name)
		}
	}
	return names
}

// FailuresInPod returns the requests that the pod of the shape "worker" has seen fail since a time.
func (n *Node) FailuresInPod(since time.Time) (failures []outage.Failure) {
	n.t.Helper()
	log := n.Must("kubectl", "logs", "deployment/callers", "--since-time="+since.Format(time.RFC3339))
	if !strings.Contains(log, "succeeded") {
		n.t.Fatalf("the pod makes no requests:\n%s", log)
	}
	for line := range strings.Lines(log) {
		if at, text, failed := strings.Cut(strings.TrimSpace(line), " failed: "); failed {
			start, _ := time.Parse(time.RFC3339Nano, at)
			failures = append(failures, outage.Failure{Start: start, Error: "in a pod: " + text})
		}
	}
	return failures
}

// Stop waits up to a minute for the API and the controller manager to work, reads every write back and reports.
func (l *Load) Stop() outage.Report {
	t := l.process.node.t
	t.Helper()
	if !l.process.Exited() {
		l.process.Signal(syscall.SIGTERM)
	}
	var report outage.Report
	if err := json.Unmarshal([]byte(succeeded(t, l.process.Wait())), &report); err != nil {
		t.Fatalf("reading the load's report: %v", err)
	}
	return report
}
