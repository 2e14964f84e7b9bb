package lab

import (
	"encoding/json"
	"strings"
	"syscall"
	"time"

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
	loadProgram.install(n.t)
	process := n.Start(append([]string{"load"}, servers...)...)
	process.WaitForOutput("load: running")
	return &Load{process}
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
