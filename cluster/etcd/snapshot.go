package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// stallTimeout ends a download that makes no progress, however large the database.
const stallTimeout = time.Minute

// Snapshot saves the database to a new file that only its owner can read. The
// file appears whole, verified and synced, or not at all. If the path is taken
// the error is fs.ErrExist, and if the disk lacks room, ErrNoRoom.
//
// It reads from a healthy member, the local one for choice, so the snapshot holds
// every write acknowledged before the call. Without a quorum it reads from the
// member that has applied most.
func Snapshot(ctx context.Context, access Access, path string) (Info, error) {
	info, err := saveSnapshot(ctx, access, path)
	if err != nil {
		return Info{}, fmt.Errorf("saving an etcd snapshot to %s: %w", path, err)
	}
	return info, nil
}

func saveSnapshot(ctx context.Context, access Access, path string) (Info, error) {
	dir, prefix := filepath.Dir(path), "."+filepath.Base(path)+".partial-"
	if err := removeByPrefix(dir, prefix); err != nil {
		return Info{}, err
	}
	if _, err := os.Lstat(path); err == nil {
		return Info{}, fs.ErrExist
	}
	s := inspector{access: access}
	cluster, err := s.run(ctx)
	if err != nil {
		return Info{}, err
	}
	source, ok := best(s.answers, func(a memberStatus) bool { return a.clusterID == cluster.ID && !a.self.Learner })
	if !ok {
		return Info{}, fmt.Errorf("no member answers: %s", problems(cluster.Members))
	}
	if err := CheckRoom(dir, source.self.DBSize); err != nil {
		return Info{}, err
	}

	partial, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	err = s.dialer.download(ctx, source.self.endpoint, partial)
	if err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err != nil {
		return Info{}, err
	}
	info, err := verify(partial.Name())
	if err != nil {
		return Info{}, fmt.Errorf("what %s sent is unusable: %w", source.self.endpoint, err)
	}
	info.Path = path
	return info, publish(partial.Name(), path)
}

func (d dialer) download(ctx context.Context, endpoint string, to io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("%s sent nothing for %s", endpoint, stallTimeout)) })
	defer watchdog.Stop()

	client, err := d.dial(ctx, endpoint)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	stream, err := pb.NewMaintenanceClient(client.ActiveConnection()).Snapshot(ctx, &pb.SnapshotRequest{})
	for err == nil {
		var chunk *pb.SnapshotResponse
		if chunk, err = stream.Recv(); err == nil {
			if _, err := to.Write(chunk.Blob); err != nil {
				return err
			}
			watchdog.Reset(stallTimeout)
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("reading from %s: %s", endpoint, cause(err))
}

// publish renames without replacing: a link fails if its name is taken.
func publish(partial, path string) error {
	if err := os.Link(partial, path); err != nil {
		if _, err := os.Lstat(path); err == nil {
			return fs.ErrExist
		}
		// Some filesystems have no hard links.
		if err := os.Rename(partial, path); err != nil {
			return err
		}
	}
	_ = os.Remove(partial)
	if err := syncPath(filepath.Dir(path)); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func removeByPrefix(dir, prefix string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
