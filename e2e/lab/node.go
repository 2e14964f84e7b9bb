package lab

import (
	"io"
	"time"
)

// Node is one control-plane node. Its commands run as root, with KUBECONFIG set to the administrator's.
type Node struct {
	Name    string
	Address string
	t       T
}

// With is the same node, reporting its failures to a subtest.
func (n *Node) With(t T) *Node { return &Node{Name: n.Name, Address: n.Address, t: t} }

// Run runs a command to its end, whatever its exit code.
func (n *Node) Run(args ...string) Result {
	n.t.Helper()
	return n.run(nil, args...)
}

func (n *Node) run(stdin io.Reader, args ...string) Result {
	n.t.Helper()
	command := startLab(n.t, commandLimit, stdin, append([]string{"exec", n.Name}, args...)...)
	command.args = args
	return command.wait(n.t)
}

// Sh is Run for a bash script, which stops at its first failing command.
func (n *Node) Sh(script string) Result {
	n.t.Helper()
	return n.Run("bash", "-ec", script)
}

// Kubestep is Run for kubestep.
func (n *Node) Kubestep(args ...string) Result {
	n.t.Helper()
	return n.Run(append([]string{"kubestep"}, args...)...)
}

// Must runs a command that has to succeed, and returns its stdout without surrounding space.
func (n *Node) Must(args ...string) string {
	n.t.Helper()
	return succeeded(n.t, n.Run(args...))
}

// MustSh is Must for a script.
func (n *Node) MustSh(script string) string {
	n.t.Helper()
	return succeeded(n.t, n.Sh(script))
}

// Eventually repeats a script until it succeeds.
func (n *Node) Eventually(script string) {
	n.t.Helper()
	const limit = 3 * time.Minute
	for deadline := time.Now().Add(limit); ; time.Sleep(200 * time.Millisecond) {
		result := n.Sh(script)
		if result.Code == 0 {
			return
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("after %v: %v", limit, result)
		}
	}
}

// WaitHealthy waits until the node's four components serve, their mirror pods are Running, the node is
// Ready, and the cluster's scheduler and controller manager have leaders. It cannot tell an old pod that
// still serves from a new one: see Running.
func (n *Node) WaitHealthy() {
	n.t.Helper()
	mustLab(n.t, "wait", n.Name)
}

// Reboot kills all of the node's processes at once and boots it again, with an empty /run and no firewall
// rules. Unsynced writes survive. It returns when the runtime is up.
func (n *Node) Reboot() {
	n.t.Helper()
	mustLab(n.t, "reboot", n.Name)
}

// PowerOff is the first half of Reboot.
func (n *Node) PowerOff() {
	n.t.Helper()
	mustLab(n.t, "off", n.Name)
}

// PowerOn is the second half of Reboot.
func (n *Node) PowerOn() {
	n.t.Helper()
	mustLab(n.t, "on", n.Name)
}
