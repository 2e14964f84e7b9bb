package main

type tool string

const (
	kubeadm  tool = "kubeadm"
	kubestep tool = "kubestep"
)

// A scenario's etcd versions are minors, which stand for the lab's newest patch.
type scenario struct {
	name             string
	from, to         string
	fromEtcd, toEtcd string
	// crash puts an image that exits at once under the new API server's tag.
	crash   bool
	standIn bool
}

var patch = scenario{name: "patch", from: "1.34.0", to: "1.34.3"}

var scenarios = []scenario{
	patch,
	{name: "minor", from: "1.33.4", to: "1.34.3", fromEtcd: "3.5", toEtcd: "3.6"},
	{name: "crash", from: patch.from, to: patch.to, crash: true},
	{name: "stand-in", from: patch.from, to: patch.to, standIn: true},
}

// runBy is the scenario as a tool can run it: kubeadm has no stand-in, so its plain patch upgrade is the baseline.
func (s scenario) runBy(t tool) scenario {
	if s.standIn && t == kubeadm {
		return patch
	}
	return s
}

func (s scenario) exitCode(t tool) int {
	switch {
	case !s.crash:
		return 0
	case t == kubestep:
		return 4
	default:
		return 1
	}
}
