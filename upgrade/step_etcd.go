package upgrade

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/internal/shell"
	"kubestep/manifest"
)

// recheckEtcd asks about quorum and versions again, just before a member is stopped.
func (r *runner) recheckEtcd(ctx context.Context, t *task) error {
	access, err := etcd.Local(t.before(r.ManifestsDir))
	if err != nil || t.Component != manifest.Etcd || !t.restartsPod() || t.Action == ActionRestore {
		return nil
	}
	members, _ := r.outside.etcd.inspect(ctx, access)
	return r.haltOn(etcd.Check(members, manifest.Image(t.From).Version(), t.Version))
}

func (r *runner) takeSnapshot(ctx context.Context, t *task) error {
	if !t.TakeSnapshot {
		return nil
	}
	r.events.activityf("taking an etcd snapshot")
	path := filepath.Join(r.Dir, fmt.Sprintf("%d-etcd.db", slices.Index(r.Tasks, t)+1))
	access, err := etcd.Find(r.files)
	if err == nil {
		err = r.outside.fs.Remove(path) // one from before an interruption lacks the writes since
	}
	if err == nil {
		_, err = r.outside.etcd.snapshot(ctx, access, path)
	}
	if err != nil {
		return &halt{err: fmt.Errorf("no snapshot could be taken before %s changes: %w", t.Component, err)}
	}
	t.Snapshot = path
	return nil
}

// swapEtcd replaces the member with the API server stopped. While that runs without
// its etcd, the kubelet's calls to it hang and a new pod takes half a minute to start.
func (r *runner) swapEtcd(ctx context.Context, t *task) error {
	if err := r.replace(ctx, r.etcdCourse(r.forwards(t), t.before(r.ManifestsDir), t.minors() < 0)); err != nil {
		return err
	}
	if next := r.successorOf(t); next != nil {
		// The old API server would start only to be stopped again.
		next.Phase = retiring
		return nil
	}
	return r.resumeAPIServer(ctx, t)
}

// successorOf returns the API server's step, if it can follow etcd's with nothing in between.
func (r *runner) successorOf(t *task) *task {
	later := r.Tasks[slices.Index(r.Tasks, t)+1:]
	i := slices.IndexFunc(later, (*task).pending)
	if i < 0 || later[i].Component != manifest.APIServer || !later[i].restartsPod() || later[i].TakeSnapshot ||
		r.opts.BeforeStep != "" || r.opts.AfterStep != "" || r.stopped() || r.lease == nil || !r.lease.Held() || r.checkDirectory() != nil {
		return nil
	}
	return later[i]
}

func (r *runner) undoEtcd(ctx context.Context, t *task) error {
	var err error
	if t.Action == ActionRestart && t.Wrote && r.holds(t.after(r.ManifestsDir)) && t.Error != "" {
		err = errNoUndo
	} else {
		err = r.replace(ctx, r.etcdCourse(r.backwards(t), t.after(r.ManifestsDir), t.Wrote && t.minors() > 0))
	}
	if f, ok := errors.AsType[*failure](err); ok && f.hint == wayBack(t) {
		if writeErr := r.write(t.after(r.ManifestsDir)); writeErr != nil {
			err = errors.Join(err, writeErr)
		}
	}
	if err == nil {
		return r.resumeAPIServer(ctx, t)
	}
	if apiServer, ok := r.files.component(manifest.APIServer); ok {
		err = errors.Join(err, r.write(apiServer))
	}
	return err
}

// etcdCourse adds etcd's conditions to a course. To an older minor it goes only if the
// data allows, and asks again once the newer binary is stopped and can get no further.
func (r *runner) etcdCourse(c course, from manifest.File, older bool) course {
	c.before = r.pauseAPIServer
	if c.untouched {
		c.before = nil
	}
	if access, err := etcd.Local(c.to); err == nil {
		c.also = func(ctx context.Context) error { return r.outside.etcd.rejoined(ctx, access, c.to.Version()) }
	}
	if !older {
		if c.task.Wrote && c.task.minors() > 0 {
			c.interims = []manifest.File{c.to} // the newer binary may have run
		}
		return c
	}

	mayGoBack := func(ctx context.Context) error {
		access, err := etcd.Local(from)
		ok, why := false, ""
		if err == nil {
			ok, why, err = r.outside.etcd.canRead(ctx, access, c.to.Version())
		}
		if err != nil {
			why = err.Error()
		}
		if ok && err == nil {
			return nil
		}
		return &failure{blamed: c.task, hint: wayBack(c.task), reason: fmt.Sprintf("etcd %s is not put back, as it may refuse the data: %s", c.to.Version(), why)}
	}
	c.interims = []manifest.File{from}
	c.before = func(ctx context.Context) error {
		if err := mayGoBack(ctx); err != nil {
			return err
		}
		return r.pauseAPIServer(ctx)
	}
	c.between = func(ctx context.Context) error {
		// A stalled kubelet retires nothing; it is restarted as soon as the manifest is written.
		for _, container := range runningIn(r.seen, c.task.Pod, anyContainer) {
			if err := r.node.Stop(ctx, container.ID, gracePeriod(from)); err != nil {
				return &failure{blamed: c.task, hint: wayBack(c.task), reason: fmt.Sprintf("the newer etcd could not be stopped, so the older one is not put back: %v", err)}
			}
		}
		return mayGoBack(ctx)
	}
	return c
}

// wayBack says how to recover once a step is past etcd's point of no return.
func wayBack(t *task) string {
	if t.Snapshot == "" {
		return "mend the newer etcd with `kubestep doctor` and `kubestep edit etcd`, or restore a snapshot with `kubestep etcd restore FILE`"
	}
	return "mend the newer etcd with `kubestep doctor` and `kubestep edit etcd`, or go back to the snapshot from before the step, losing every write since:\n  " +
		shell.Join("kubestep", "etcd", "restore", t.Snapshot)
}

// pauseAPIServer stops the API server, and leaves it an interim manifest that the kubelet starts by itself if the run dies.
func (r *runner) pauseAPIServer(ctx context.Context) error {
	apiServer, ok := r.files.component(manifest.APIServer)
	if !ok {
		return nil
	}
	return r.retireUntil(ctx, apiServer.PodID(), true, apiServer)
}

// resumeAPIServer takes the interim label off the API server, and proves it back.
func (r *runner) resumeAPIServer(ctx context.Context, t *task) error {
	apiServer, ok := r.files.component(manifest.APIServer)
	if !ok {
		return nil
	}
	paused := !r.holds(apiServer)
	if paused {
		if err := r.retire(ctx, apiServer.PodID(), apiServer); err != nil {
			return err
		}
	}
	o, err := r.look(ctx)
	if err != nil {
		return err
	}
	r.dropBackOff(ctx, o, apiServer.PodID())
	goal := r.goalFor(ctx, apiServer)
	goal.Stale, goal.Since, goal.TolerateRestarts = exitedIDs(o, goal.Pod), time.Now(), true
	if err := r.write(apiServer); err != nil {
		return err
	}
	wasUp := slices.Contains(r.Watched, apiServer.Name())
	mended := slices.ContainsFunc(r.Tasks, func(later *task) bool { return later.File == apiServer.Name() && later.pending() })
	if !wasUp && (mended || t.goingBack()) {
		return nil
	}
	err = r.prove(ctx, t, apiServer, goal, nil)
	if f, ok := errors.AsType[*failure](err); ok && !wasUp && f.blamed == t {
		// Undoing the repair of etcd would help nobody.
		f.blamed, f.stepHolds, f.reason = nil, true, "etcd is back, but not "+f.reason
		t.Log, t.Journal = f.log, f.journal
	}
	return err
}
