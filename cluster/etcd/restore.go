package etcd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"kubestep/internal/disk"
)

// revisionBump puts the restored revision beyond any that a client has seen, so
// that caches list again. It covers a week of 1,500 writes a second.
const revisionBump = 1_000_000_000

// Restore builds a single-member copy of a snapshot as stagingDir/member, for the
// caller to rename over the data directory's own `member` once etcd has stopped.
// stagingDir may be inside the data directory, where etcd ignores it.
//
// stagingDir/member exists only when it is whole and synced. Each call starts
// afresh, discarding what an earlier one left there, and touches nothing else.
func Restore(ctx context.Context, snapshotPath string, access Access, stagingDir string) error {
	return RestoreMember(ctx, snapshotPath, access, stagingDir, nil)
}

// RestoreMember is like Restore, but with a cluster it builds the local member's share of that.
func RestoreMember(ctx context.Context, snapshotPath string, access Access, stagingDir string, cluster *ClusterRestore) error {
	if err := restore(ctx, snapshotPath, access, stagingDir, cluster); err != nil {
		return fmt.Errorf("restoring %s into %s: %w", snapshotPath, stagingDir, err)
	}
	return nil
}

func restore(ctx context.Context, snapshotPath string, access Access, stagingDir string, cluster *ClusterRestore) error {
	member := access.Member
	switch {
	case !member.exists():
		return errors.New("there is no local etcd member")
	case member.WALDir != "":
		return errors.New("etcd runs with --wal-dir, and two directories cannot be replaced in one step")
	}
	info, err := verify(snapshotPath)
	if err != nil {
		return fmt.Errorf("it is not a usable etcd snapshot: %w", err)
	}
	config := restoreConfig(snapshotPath, member)
	switch {
	case cluster == nil:
		present, _ := Inspect(ctx, access) // it may show no revision
		config.RevisionBump = uint64(bumpFor(info, present))
	case !cluster.IsOf(info):
		return errors.New("the file has been replaced since the restore was planned")
	default:
		config.InitialCluster, config.InitialClusterToken = cluster.initialCluster(), cluster.token()
		config.RevisionBump = uint64(cluster.ID.Bump)
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	partial, staged := filepath.Join(stagingDir, "partial"), filepath.Join(stagingDir, "member")
	if err := clearStaging(stagingDir, partial, staged, member); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	// The new WAL needs two segments of its own.
	if err := CheckFreeSpace(stagingDir, info.Size+headroom); err != nil {
		return err
	}
	config.OutputDataDir, config.MarkCompacted = partial, true
	if err := runRestore(config); err != nil {
		return err
	}
	if err := chownAndSync(stagingDir, partial, member); err != nil {
		return err
	}
	return disk.Move(disk.OS{}, filepath.Join(partial, "member"), staged)
}

// Unpack gives a member that has no data, and will have no clients but its own, a snapshot as its data.
func Unpack(snapshotPath string, member LocalMember) error {
	return runRestore(restoreConfig(snapshotPath, member))
}

func restoreConfig(snapshotPath string, member LocalMember) snapshot.RestoreConfig {
	return snapshot.RestoreConfig{
		SnapshotPath: snapshotPath, OutputDataDir: member.DataDir, OutputWALDir: member.WALDir,
		Name: member.Name, PeerURLs: member.PeerURLs,
		InitialCluster: InitialCluster([]Member{{Name: member.Name, PeerURLs: member.PeerURLs}}), InitialClusterToken: "etcd-cluster",
	}
}

// bumpFor allows for a second restore of one snapshot, which must also pass the revisions handed out since the first.
func bumpFor(info Info, present Cluster) int64 {
	revision := info.Revision
	for _, m := range present.Members {
		revision = max(revision, m.Revision)
	}
	return revisionBump + revision - info.Revision
}

func clearStaging(stagingDir, partial, staged string, member LocalMember) error {
	if err := disk.MakeDir(disk.OS{}, stagingDir); err != nil {
		return err
	}
	if disk.SameFile(stagingDir, member.DataDir) || disk.SameFile(staged, filepath.Join(member.DataDir, "member")) {
		return errors.New("that is the data directory itself")
	}
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	// Renaming first keeps a half-deleted copy from looking whole.
	if err := disk.Move(disk.OS{}, staged, partial); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(partial)
}

// chownAndSync makes the owner of the old data own the new files, since an etcd that does not run as root cannot
// open root's files. It also syncs them, which the library does only in part.
func chownAndSync(stagingDir, partial string, member LocalMember) error {
	uid, gid := -1, -1
	for _, model := range []string{member.DataDir, filepath.Join(member.DataDir, "member")} {
		if stat, err := os.Stat(model); err == nil {
			if owner, ok := stat.Sys().(*syscall.Stat_t); ok {
				uid, gid = int(owner.Uid), int(owner.Gid)
			}
		}
	}
	if err := os.Chown(stagingDir, uid, gid); err != nil {
		return err
	}
	return filepath.WalkDir(partial, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return errors.Join(os.Lchown(path, uid, gid), disk.OS{}.Sync(path))
	})
}

// runRestore calls the library, which reports a failed write by ending the
// process, at times from a goroutine of its own.
func runRestore(config snapshot.RestoreConfig) error {
	result := make(fatalHook, 1)
	logger := zap.NewNop().WithOptions(zap.WithFatalHook(result), zap.WithPanicHook(result))
	go func() {
		defer func() {
			if problem := recover(); problem != nil {
				result <- fmt.Errorf("%v", problem)
			}
		}()
		result <- snapshot.NewV3(logger).Restore(config)
	}()
	return <-result
}

// fatalHook turns a fatal log entry into an error.
type fatalHook chan error

// OnWrite blocks the goroutine forever. It must not continue, and unwinding it would wait on locks that it holds.
func (h fatalHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	err := errors.New(entry.Message)
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			err = fmt.Errorf("%s: %w", entry.Message, cause)
		}
	}
	h <- err
	select {}
}
