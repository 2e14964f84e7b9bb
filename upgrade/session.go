// Package upgrade plans and carries out changes to a node's static pods.
//
// Open a Session, ask it for a Plan, and Run that. This package gathers the facts, holds the locks and
// connects the parts: planner makes the plan, engine runs it, steps has the kinds of step, staticpod
// replaces one pod, and store keeps the history.
package upgrade

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"time"

	"kubestep/manifest"
	"kubestep/node/kubelet"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
	"kubestep/upgrade/steps"
	"kubestep/upgrade/store"
)

// Session holds one command's locks and connections. It is for one goroutine.
type Session struct {
	opts     model.Options
	deps     deps
	store    store.Store
	log      *store.Log
	progress *model.Progress

	// These are set as they are first needed.
	unlockNode func()
	node       nodeClient
	kubelet    kubelet.Config
	cluster    *clusterLock
}

// Open makes a session. The first Plan takes its locks, and Close releases them.
// Only a restart of the kubelet uses the drainer.
func Open(opts model.Options, drainer steps.Drainer) (*Session, error) {
	for _, path := range []*string{&opts.ManifestsDir, &opts.StateDir} {
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return nil, err
		}
	}
	return newSession(opts, defaultDeps(opts.Node, drainer)), nil
}

func newSession(opts model.Options, d deps) *Session {
	opts.DryRun = opts.DryRun || opts.Offline
	opts.Timeout = cmp.Or(opts.Timeout, model.DefaultTimeout)
	opts.HookTimeout = cmp.Or(opts.HookTimeout, model.DefaultTimeout)
	opts.Keep = cmp.Or(opts.Keep, model.DefaultKeep)
	return &Session{
		opts: opts, deps: d, store: store.Store{FS: d.fs, StateDir: opts.StateDir},
		log: &store.Log{}, progress: &model.Progress{OnEvent: opts.OnEvent},
	}
}

// Close releases the locks. The cluster's stays marked while this node has an unfinished run.
func (s *Session) Close(ctx context.Context) {
	if s.cluster != nil && s.cluster.lease != nil {
		s.cluster.Release(ctx, s.store.Unfinished() == nil)
	}
	if s.unlockNode != nil {
		s.unlockNode()
	}
	if s.node != nil {
		s.node.Close()
	}
}

// Log returns a writer whose lines, from the first on, end up in the run's directory.
func (s *Session) Log() io.Writer { return s.log }

// Resumes reports whether a request would resume an unfinished run.
func (s *Session) Resumes(req model.Request) bool {
	files, _, _ := model.ReadManifests(s.opts.ManifestsDir)
	return planner.Resumes(s.store.Unfinished(), req, files)
}

// Locate returns the manifest that edit and restart mean by a name, without the label of an interrupted run.
func (s *Session) Locate(name manifest.Component) (manifest.File, error) {
	files, _, err := model.ReadManifests(s.opts.ManifestsDir)
	if err != nil {
		return manifest.File{}, err
	}
	return files.Locate(name)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
