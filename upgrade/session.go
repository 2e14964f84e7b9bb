// Package upgrade plans and carries out changes to a node's static pods, and keeps their history.
//
// Open a Session, ask it for a Plan, and Run that. Planning is pure once the facts
// are gathered (facts.go); the run reads like its runbook (run.go).
package upgrade

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"kubestep/manifest/lint"
)

// Options say where the node's files are and how a run should go.
type Options struct {
	ManifestsDir, StateDir string
	// Kubeconfig is kubeadm's admin.conf when empty.
	Kubeconfig string

	// DryRun takes no lock, and pulls images only with Pull. Its plans cannot be run.
	DryRun, Pull bool
	// Offline is a dry run that reads the manifests and nothing else.
	Offline bool
	// Wait queues behind another run instead of giving up.
	Wait bool
	// Skip lists rules whose findings do not stop a run.
	Skip []lint.Rule
	// ExpectPlan, if set, is the only fingerprint that a plan may have.
	ExpectPlan string

	// Timeout bounds each wait for a pod; zero means DefaultTimeout.
	Timeout time.Duration
	// Settle is how long everything must hold after the last step.
	Settle time.Duration
	// Drain, if set, is how long a terminating API server gets before it is killed.
	Drain *time.Duration
	// BeforeStep and AfterStep are shell commands. Each gets HookTimeout, or DefaultTimeout.
	BeforeStep, AfterStep string
	HookTimeout           time.Duration
	// Keep is how many runs the history holds; zero means DefaultKeep.
	Keep int

	// Command and Who go into the history and the journal.
	Command, Who string
	// Progress, if set, is told what happens, one event at a time.
	Progress func(Event)
}

// The defaults.
const (
	DefaultTimeout = 4 * time.Minute
	DefaultKeep    = 10
)

// Session is one command's hold on a node. It is for one goroutine.
type Session struct {
	opts    Options
	outside outside
	history history
	events  events

	// These are set as they are first needed.
	node       machine
	nodeName   string
	unlockNode func()
	api        clusterAPI
	lease      clusterLock
}

// Open makes a session. The first Plan takes its locks, and Close gives them back.
func Open(opts Options) (*Session, error) {
	for _, path := range []*string{&opts.ManifestsDir, &opts.StateDir} {
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return nil, err
		}
	}
	return newSession(opts, thisMachine(os.Getenv("SSH_CONNECTION"))), nil
}

func newSession(opts Options, o outside) *Session {
	opts.DryRun = opts.DryRun || opts.Offline
	opts.Timeout, opts.HookTimeout = cmp.Or(opts.Timeout, DefaultTimeout), cmp.Or(opts.HookTimeout, DefaultTimeout)
	opts.Keep = cmp.Or(opts.Keep, DefaultKeep)
	return &Session{opts: opts, outside: o, history: history{fs: o.fs, stateDir: opts.StateDir}, events: events{to: opts.Progress}}
}

// Close returns up the locks. The cluster's stays marked while this node has an unfinished run.
func (s *Session) Close(ctx context.Context) {
	if s.lease != nil {
		records, _ := s.history.load()
		s.leaveCluster(ctx, unfinished(records) == nil)
	}
	if s.unlockNode != nil {
		s.unlockNode()
	}
	if s.node != nil {
		s.node.Close()
	}
}

// leaveCluster returns up the cluster's lock. If the API is away, the lock expires by itself.
func (s *Session) leaveCluster(ctx context.Context, finished bool) {
	if s.lease == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if !finished {
		_ = s.lease.Leave(ctx)
	} else if err := s.lease.Release(ctx); err != nil {
		s.events.noticef("other nodes will see this run as unfinished until kubestep next runs here: %v", err)
	}
	s.lease = nil
}

// Resumes reports whether a request would pick up an unfinished run.
func (s *Session) Resumes(req Request) bool {
	records, _ := s.history.load()
	files, _, _ := readDirectory(s.opts.ManifestsDir)
	last := unfinished(records)
	return last != nil && last.Request == req.identity() && last.displaced(files) == ""
}

func unfinished(records []*record) *record {
	if n := len(records); n > 0 && records[n-1].Unfinished() {
		return records[n-1]
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
