package main

import (
	"slices"
	"strings"
)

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
	// shape is a LAB_SHAPE.
	shape string
	// crash puts an image that exits at once under the new API server's tag.
	crash bool
	// These are kubestep's settings: no stand-in, hooks that drain the load balancer, and the default settle time.
	// kubeadm's run is then that of the scenario named by baseline.
	noStandIn, drains, settles bool
	baseline                   string
}

var scenarios = []scenario{
	{name: "patch", from: "1.34.0", to: "1.34.3"},
	{name: "patch-no-stand-in", from: "1.34.0", to: "1.34.3", noStandIn: true, baseline: "patch"},
	{name: "patch-settle", from: "1.34.0", to: "1.34.3", settles: true, baseline: "patch"},
	{name: "minor", from: "1.33.4", to: "1.34.3", fromEtcd: "3.5", toEtcd: "3.6"},
	{name: "crash", from: "1.34.0", to: "1.34.3", crash: true, noStandIn: true},
	{name: "loaded", from: "1.34.0", to: "1.34.3", shape: "loaded"},
	{name: "loaded-no-stand-in", from: "1.34.0", to: "1.34.3", shape: "loaded", noStandIn: true, baseline: "loaded"},
	{name: "haproxy-patch", from: "1.34.0", to: "1.34.3", shape: "worker"},
	{name: "haproxy-drained", from: "1.34.0", to: "1.34.3", shape: "worker", noStandIn: true, drains: true, baseline: "haproxy-patch"},
	{name: "haproxy-settle", from: "1.34.0", to: "1.34.3", shape: "worker", settles: true, baseline: "haproxy-patch"},
	{name: "haproxy-minor", from: "1.33.4", to: "1.34.3", fromEtcd: "3.5", toEtcd: "3.6", shape: "worker"},
	{name: "haproxy-loaded", from: "1.34.0", to: "1.34.3", shape: "loaded-worker"},
	{name: "keepalived-patch", from: "1.34.0", to: "1.34.3", shape: "keepalived"},
}

func scenarioNamed(name string) (scenario, bool) {
	if i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name }); i >= 0 {
		return scenarios[i], true
	}
	return scenario{}, false
}

// runBy is the scenario as a tool can run it.
func (s scenario) runBy(t tool) scenario {
	if baseline, ok := scenarioNamed(s.baseline); ok && t == kubeadm {
		return baseline
	}
	return s
}

func (s scenario) hasWorker() bool { return strings.HasSuffix(s.shape, "worker") }

func (s scenario) nodes() int {
	if s.hasWorker() || s.shape == "keepalived" {
		return 3
	}
	return 1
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
