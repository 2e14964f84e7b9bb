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

	"kubestep/internal/disk"
)

// stallTimeout ends a download that makes no progress, however large the database.
const stallTimeout = time.Minute

// Snapshot saves the database to a file that only its owner can read. A file that is already at path is replaced
// in one step, and only after the new one is whole, verified and synced. If the disk lacks room for the new file
// beside the old one, the error is ErrNoSpace.
//
// It reads from a healthy member, preferably the local one, so the snapshot holds every write acknowledged before
// the call. Without a quorum it reads from the member with the highest applied index.
func Snapshot(ctx context.Context, access Access, path string) (Info, error) {
	return saveSnapshot(ctx, access, path, func() error { return nil })
}

// SnapshotToNewFile is like Snapshot, but fails with fs.ErrExist if path exists before or after the download.
func SnapshotToNewFile(ctx context.Context, access Access, path string) (Info, error) {
	return saveSnapshot(ctx, access, path, func() error {
		if disk.Exists(path) {
			return fs.ErrExist
		}
		return nil
	})
}

func saveSnapshot(ctx context.Context, access Access, path string, checkPath func() error) (_ Info, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("saving an etcd snapshot to %s: %w", path, err)
		}
	}()
	// Each call has its own temporary file, so that it can never commit another process's unfinished download.
	dir, prefix := filepath.Dir(path), "."+filepath.Base(path)+".partial-"
	if err := removeByPrefix(dir, prefix); err != nil {
		return Info{}, err
	}
	if err := checkPath(); err != nil {
		return Info{}, err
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
	if err := CheckFreeSpace(dir, source.self.DBSize); err != nil {
		return Info{}, err
	}

	partial, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	start := time.Now()
	err = s.dialer.download(ctx, source.self.endpoint, partial)
	logCall(ctx, source.self.endpoint, pb.Maintenance_Snapshot_FullMethodName, start, err)
	if err := errors.Join(err, partial.Close()); err != nil {
		return Info{}, err
	}
	info, err := verify(partial.Name())
	if err != nil {
		return Info{}, fmt.Errorf("what %s sent is unusable: %w", source.self.endpoint, err)
	}
	info.Path = path
	return info, disk.Commit(disk.OS{}, partial.Name(), path, checkPath)
}

func (d dialer) download(ctx context.Context, endpoint string, to io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := fmt.Errorf("%s sent nothing for %s", endpoint, stallTimeout)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(stalled) })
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

func removeByPrefix(dir, prefix string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
