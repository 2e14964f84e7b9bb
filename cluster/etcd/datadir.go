package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// dataDir is what the local member's files say. Whatever could be read is set,
// even when err says that something could not.
type dataDir struct {
	backend
	memberID, clusterID ID
	// hasWrites is also true when the log cannot be read.
	hasWrites bool
	// inUse is true when a running etcd has the database open.
	inUse bool
	// stopped is true when no process has the database open.
	stopped bool
	err     error
}

// readDataDir changes no file. Its version allows for the log as well as the
// database, because etcd commits the database late and replays the log at start.
func readDataDir(member LocalMember) dataDir {
	var d dataDir
	database := member.databasePath()
	err := viewBackend(database, func(tx *bolt.Tx) (err error) {
		d.backend, err = readBackend(tx)
		return err
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		d.inUse, d.err = true, fmt.Errorf("a running etcd has %s open", database)
	case err != nil:
		d.err = fmt.Errorf("reading %s: %w", database, err)
		d.stopped = !errors.Is(err, fs.ErrPermission)
	default:
		d.stopped = true
	}

	log, err := readLog(member.logDir())
	d.memberID, d.clusterID, d.hasWrites = log.memberID, log.clusterID, log.hasWrites || err != nil
	d.version = newer(d.version, log.clusterVersion)
	d.err = cmp.Or(d.err, err)
	return d
}

func (m LocalMember) databasePath() string { return filepath.Join(m.DataDir, "member", "snap", "db") }

func (m LocalMember) logDir() string {
	return cmp.Or(m.WALDir, filepath.Join(m.DataDir, "member", "wal"))
}

// SameDirectories reports whether two members name the same paths for the database and the log.
func (m LocalMember) SameDirectories(other LocalMember) bool {
	return m.DataDir == other.DataDir && m.WALDir == other.WALDir
}

// Data is what a member's data directory holds.
type Data struct {
	// Dir is the data directory on the host.
	Dir string
	// Present says that the database and the log are both there. Without them etcd starts as a new member.
	Present bool
	// InUse says that a running etcd has the database open. Revision is then unknown.
	InUse               bool
	ClusterID, MemberID ID
	Revision            int64
	// HasWrites says that a client has written since the directory was created or restored, or may have.
	HasWrites bool
}

// HasData reports whether a member's database and log are both on disk. It reads neither.
func HasData(member LocalMember) bool {
	if !member.exists() {
		return false
	}
	_, err := os.Stat(member.databasePath())
	entries, _ := os.ReadDir(member.logDir())
	return err == nil && slices.ContainsFunc(entries, isLogSegment)
}

// ReadData reads a member's database and log. It changes no file.
func ReadData(member LocalMember) Data {
	if !HasData(member) {
		return Data{Dir: member.DataDir}
	}
	d := readDataDir(member)
	return Data{
		Dir: member.DataDir, Present: true, InUse: d.inUse, HasWrites: d.hasWrites,
		ClusterID: d.clusterID, MemberID: d.memberID, Revision: d.revision,
	}
}
