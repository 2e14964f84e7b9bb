package etcd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
	if err := restore(ctx, snapshotPath, access, stagingDir); err != nil {
		return fmt.Errorf("restoring %s into %s: %w", snapshotPath, stagingDir, err)
	}
	return nil
}

func restore(ctx context.Context, snapshotPath string, access Access, stagingDir string) error {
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
	// A second restore of one snapshot must also pass the revisions handed out since the first.
	bump := revisionBump + max(0, currentRevision(ctx, access)-info.Revision)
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
	config := restoreConfig(snapshotPath, member)
	config.OutputDataDir, config.RevisionBump, config.MarkCompacted = partial, uint64(bump), true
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
	var initialCluster []string
	for _, url := range member.PeerURLs {
		initialCluster = append(initialCluster, member.Name+"="+url)
	}
	return snapshot.RestoreConfig{
		SnapshotPath: snapshotPath, OutputDataDir: member.DataDir, OutputWALDir: member.WALDir,
		Name: member.Name, PeerURLs: member.PeerURLs,
		InitialCluster: strings.Join(initialCluster, ","), InitialClusterToken: "etcd-cluster",
	}
}

// currentRevision returns zero if neither a member nor the data directory shows a revision.
func currentRevision(ctx context.Context, access Access) int64 {
	cluster, _ := Inspect(ctx, access)
	var revision int64
	for _, m := range cluster.Members {
		revision = max(revision, m.Revision)
	}
	return revision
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
