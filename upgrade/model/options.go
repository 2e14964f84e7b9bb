// Package model holds the types that planning, running and storing a change have in common.
package model

import (
	"time"

	"kubestep/manifest/lint"
	"kubestep/node/kubelet"
)

// Options say where the node's files are and how a run should go.
type Options struct {
	ManifestsDir, StateDir string
	// Node overrides what is found out about the node.
	Node kubelet.Overrides
	// Kubeconfig is kubeadm's admin.conf when empty.
	Kubeconfig string

	// DryRun takes no lock, and pulls images only with Pull. Its plans cannot be run.
	DryRun, Pull bool
	// Offline is a dry run that reads the manifests and nothing else.
	Offline bool
	// NoRehearsal leaves the rehearsal out, and RehearseData repeats it on a copy of the cluster's data.
	NoRehearsal, RehearseData bool
	// Wait queues behind another run instead of giving up.
	Wait bool
	// Skip lists rules whose findings do not stop a run.
	Skip []lint.Rule
	// ExpectPlan, if set, is the only fingerprint that a plan may have.
	ExpectPlan string

	// Timeout bounds each wait for a pod; zero means DefaultTimeout.
	Timeout time.Duration
	// Settle is how long every pod must stay healthy after the last step.
	Settle time.Duration
	// ShutdownTimeout, if set, is how long a terminating API server gets before it is killed. Its flag is --drain.
	ShutdownTimeout *time.Duration
	// BeforeStep and AfterStep are shell commands. Each gets HookTimeout, or DefaultTimeout.
	BeforeStep, AfterStep string
	HookTimeout           time.Duration
	APIHooks              APIHooks
	// Keep is how many recent runs the history holds; zero means DefaultKeep.
	Keep int

	// Command and Who go into the history and the journal.
	Command, Who string
	// OnEvent, if set, is told what happens, one event at a time.
	OnEvent func(Event)
}

// APIHooks are shell commands around the whole time in which a run may leave this node without an API server.
type APIHooks struct {
	BeforeDown string `json:"beforeDown,omitempty"`
	AfterUp    string `json:"afterUp,omitempty"`
}

// The defaults.
const (
	DefaultTimeout = 4 * time.Minute
	DefaultKeep    = 10
)
