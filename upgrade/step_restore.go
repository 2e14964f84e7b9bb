package upgrade

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/manifest"
)

// dataDirs are where a restore keeps the member's data. All lie inside etcd's data
// directory, often a file system of its own, so that each move is one rename. Which
// of them exist says how far a restore has come.
type dataDirs struct{ live, staging, staged, old string }

func (r *runner) dataDirs(t *task) (dataDirs, etcd.Access, error) {
	access, err := etcd.Local(t.after(r.ManifestsDir))
	// Run IDs start again if the state directory is lost.
	staging := filepath.Join(access.Member.DataDir, "kubestep-restore-"+r.Started.UTC().Format("20060102-150405"))
	return dataDirs{
		live: filepath.Join(access.Member.DataDir, "member"), staging: staging,
		staged: filepath.Join(staging, "member"), old: filepath.Join(staging, "old-member"),
	}, access, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (r *runner) restoreEtcd(ctx context.Context, t *task) error {
	dirs, access, err := r.dataDirs(t)
	if err != nil {
		return err
	}
	if !t.Wrote && (t.Phase != retiring || !exists(dirs.staged)) {
		if err := r.advance(t, preparing); err != nil {
			return err
		}
		r.events.activityf("unpacking the snapshot")
		if err := r.outside.etcd.restore(ctx, t.Source, access, dirs.staging); err != nil {
			return err
		}
	}
	err = r.exchangeData(ctx, r.forwards(t), exists(dirs.staged), func() error {
		return r.moveData([2]string{dirs.live, dirs.old}, [2]string{dirs.staged, dirs.live})
	})
	if err != nil {
		return err
	}
	if exists(dirs.old) {
		r.events.noticef("etcd's earlier data is kept in %s; delete %s when it is no longer needed", dirs.old, dirs.staging)
	}
	return r.resumeAPIServer(ctx, t)
}

func (r *runner) undoRestore(ctx context.Context, t *task) error {
	dirs, _, err := r.dataDirs(t)
	if err == nil && t.Wrote && !exists(dirs.old) && !exists(dirs.staged) && t.Phase != reverting {
		err = errors.New("there was no earlier data to go back to")
	}
	if err == nil {
		err = r.exchangeData(ctx, r.backwards(t), exists(dirs.old), func() error {
			return r.moveData([2]string{dirs.live, dirs.staged}, [2]string{dirs.old, dirs.live})
		})
	}
	if err != nil {
		if apiServer, ok := r.files.component(manifest.APIServer); ok {
			err = errors.Join(err, r.write(apiServer))
		}
		return err
	}
	if err := r.resumeAPIServer(ctx, t); err != nil {
		return err
	}
	return disk.Delete(r.outside.fs, dirs.staging)
}

// moveData puts the live data aside and other data in its place. It can be repeated.
func (r *runner) moveData(aside, into [2]string) error {
	for _, move := range [][2]string{aside, into} {
		if exists(into[0]) && exists(move[0]) && !exists(move[1]) {
			if err := disk.Move(r.outside.fs, move[0], move[1]); err != nil {
				return err
			}
		}
	}
	return errors.Join(r.outside.fs.Sync(filepath.Dir(into[0])), r.outside.fs.Sync(filepath.Dir(into[1])))
}

// exchangeData changes etcd's data while its manifest is hidden from the kubelet. An
// interim manifest would not do: an etcd that starts between the two renames founds an empty cluster.
func (r *runner) exchangeData(ctx context.Context, c course, needed bool, move func() error) error {
	t := c.task
	parked := r.path(".kubestep-parked-" + t.File)
	if needed || exists(parked) {
		if err := r.park(ctx, c, parked); err != nil {
			return err
		}
		c.untouched = false
		if err := r.recordStale(ctx, c); err != nil {
			return err
		}
		r.events.activityf("replacing etcd's data")
		if needed {
			if err := move(); err != nil {
				return err
			}
		}
		if err := disk.Replace(r.outside.fs, parked, c.to.Data, nil); err != nil {
			return err
		}
		if exists(c.to.Path) {
			return &editedError{t.File}
		}
		err := disk.Move(r.outside.fs, parked, c.to.Path)
		if exists(c.to.Path) {
			r.files = r.files.with(c.to)
		}
		if err != nil {
			return err
		}
	} else if err := r.write(c.to); err != nil {
		return err
	}

	goal := r.goalFor(ctx, c.to)
	goal.Stale, goal.Since, goal.TolerateRestarts = t.Stale, t.Since, c.patient
	if err := r.forgive(ctx, &goal); err != nil {
		return err
	}
	return r.prove(ctx, t, c.to, goal, r.etcdCourse(c, c.to, false).also)
}

func (r *runner) park(ctx context.Context, c course, parked string) error {
	t := c.task
	if err := r.advance(t, c.first); err != nil {
		return err
	}
	if err := r.pauseAPIServer(ctx); err != nil {
		return err
	}
	if err := r.checkFile(t.File); err != nil {
		return err
	}
	err := r.outside.fs.Sync(r.ManifestsDir)
	if exists(c.to.Path) {
		err = disk.Move(r.outside.fs, c.to.Path, parked)
	}
	if !exists(c.to.Path) {
		r.files = r.files.with(parse(c.to.Path, nil))
	}
	if err != nil {
		return err
	}
	return r.awaitRemoval(ctx, t.Pod, c.to)
}
