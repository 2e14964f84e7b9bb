package etcd

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/schema"

	"kubestep/manifest"
)

// lockTimeout is short because a running etcd never releases its database's lock.
const lockTimeout = 200 * time.Millisecond

var errNotEtcd = errors.New("it is a bbolt database, but not etcd's")

// viewBackend opens an etcd database read-only. bbolt trusts its pages, so
// damage shows as a panic or a memory fault; both become errors here.
func viewBackend(path string, read func(*bolt.Tx) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("its pages are damaged: %v", problem)
		}
	}()
	db, err := bolt.Open(path, 0o400, &bolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return db.View(read)
}

// backend is the metadata of a database, which can be read without scanning its keys.
type backend struct {
	// version is the oldest minor that accepts the database.
	version  manifest.Version
	revision int64
	size     int64
	members  []Member
}

func readBackend(tx *bolt.Tx) (backend, error) {
	keys, meta := tx.Bucket(schema.Key.Name()), tx.Bucket(schema.Meta.Name())
	cluster, members := tx.Bucket(schema.Cluster.Name()), tx.Bucket(schema.Members.Name())
	if keys == nil || meta == nil || cluster == nil || members == nil {
		return backend{}, errNotEtcd
	}
	last, _ := keys.Cursor().Last()
	b := backend{
		version: newer(
			parseClusterVersion(string(cluster.Get(schema.ClusterClusterVersionKeyName))),
			parseClusterVersion(string(meta.Get(schema.MetaStorageVersionName)))),
		// Compaction can remove the newest key, and an empty store is at revision 1.
		revision: max(1, mainRevision(last), mainRevision(meta.Get(schema.ScheduledCompactKeyName))),
		size:     tx.Size(),
	}
	err := members.ForEach(func(_, value []byte) error {
		var m membership.Member
		if err := json.Unmarshal(value, &m); err != nil {
			return fmt.Errorf("its list of members is damaged: %w", err)
		}
		b.members = append(b.members, Member{
			ID: ID(m.ID), Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner,
		})
		return nil
	})
	slices.SortFunc(b.members, func(x, y Member) int { return cmp.Compare(x.Name, y.Name) })
	return b, err
}

func mainRevision(key []byte) int64 {
	if len(key) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(key))
}
