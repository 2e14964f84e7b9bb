package lab

import (
	"crypto/rand"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a command that runs in the background on a node. It ends with the node at the latest.
type Process struct {
	// PID is the process's ID on the node.
	PID     int
	node    *Node
	command *command
}

// Start runs a command in the background.
func (n *Node) Start(args ...string) *Process {
	n.t.Helper()
	// Signals do not pass through nsenter, so they are sent on the node, to the PID that the command has there.
	path := "/run/pid-" + rand.Text()
	wrapped := append([]string{"exec", n.Name, "sh", "-c", `echo $$ >"$0" && exec "$@"`, path}, args...)
	p := &Process{node: n, command: startLab(n.t, longLimit, nil, wrapped...)}
	p.command.args = args
	p.await("its process ID", func() bool {
		var err error
		p.PID, err = strconv.Atoi(strings.TrimSpace(n.Sh("cat " + path).Stdout))
		return err == nil
	})
	return p
}

// StartKubestep runs kubestep in the background.
func (n *Node) StartKubestep(args ...string) *Process {
	n.t.Helper()
	return n.Start(append([]string{"kubestep"}, args...)...)
}

// Signal sends a signal, and fails the test if the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	p.node.t.Helper()
	p.node.Must("kill", "-"+strconv.Itoa(int(signal)), strconv.Itoa(p.PID))
}

// Exited tells whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.command.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.node.t.Helper()
	p.await("its end", p.Exited)
	return p.command.wait(p.node.t)
}

// WaitForOutput waits until text is on stdout or stderr, and fails the test if the process ends first.
func (p *Process) WaitForOutput(text string) {
	p.node.t.Helper()
	p.await(strconv.Quote(text), func() bool {
		return strings.Contains(p.command.stdout.String(), text) || strings.Contains(p.command.stderr.String(), text)
	})
}

// Lines are the whole lines printed so far.
func (p *Process) Lines() (stdout, stderr []Line) {
	return p.command.stdout.wholeLines(), p.command.stderr.wholeLines()
}

func (p *Process) await(what string, happened func() bool) {
	t := p.node.t
	t.Helper()
	for deadline := time.Now().Add(commandLimit); ; time.Sleep(10 * time.Millisecond) {
		exited := p.Exited()
		switch {
		case happened():
			return
		case exited:
			t.Fatalf("waiting for %s: %v", what, p.command.result())
		case time.Now().After(deadline):
			t.Fatalf("waited %v for %s of %q\n%s\n%s", commandLimit, what, p.command.args, &p.command.stdout, &p.command.stderr)
		}
	}
}
