package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// dataDir is what the local member's files say. Whatever could be read is set,
// even when err says that something could not.
type dataDir struct {
	backend
	memberID, clusterID ID
	// stopped is true when no process has the database open.
	stopped bool
	err     error
}

// readDataDir changes no file. Its version allows for the log as well as the
// database, because etcd commits the database late and replays the log at start.
func readDataDir(member LocalMember) dataDir {
	var d dataDir
	database := filepath.Join(member.DataDir, "member", "snap", "db")
	err := viewBackend(database, func(tx *bolt.Tx) (err error) {
		d.backend, err = readBackend(tx)
		return err
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		d.err = fmt.Errorf("a running etcd has %s open", database)
	case err != nil:
		d.err = fmt.Errorf("reading %s: %w", database, err)
		d.stopped = !errors.Is(err, fs.ErrPermission)
	default:
		d.stopped = true
	}

	log, err := readLog(cmp.Or(member.WALDir, filepath.Join(member.DataDir, "member", "wal")))
	d.memberID, d.clusterID = log.memberID, log.clusterID
	d.version = newer(d.version, log.clusterVersion)
	d.err = cmp.Or(d.err, err)
	return d
}
