package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/upgrade/steps"
)

// simData is one etcd database. It stays with its file through renames and power cuts.
type simData struct {
	// version is the cluster version.
	version manifest.Version
	// downgrade is the minor to which a downgrade is enabled.
	downgrade manifest.Version
	revision  int64
	hasWrites bool
	// taken is set for a snapshot.
	taken time.Time
}

// A simPeer is another control-plane node. Its versions never change.
type simPeer struct {
	name        string
	down        bool
	etcdVersion manifest.Version
}

func (n *simNode) dataDir() string { return filepath.Join(n.root, "etcd") }

func (n *simNode) putData(path string, data simData) *simData {
	n.disk.put(path, []byte("db"), 0o600).etcd = &data
	return &data
}

func databaseIn(dir string) string { return filepath.Join(dir, "member", "db") }

func (n *simNode) dataAt(path string) *simData {
	if file := n.disk.lookup(path); file != nil {
		return file.etcd
	}
	return nil
}

func (n *simNode) dataOf(file manifest.File) *simData {
	access, _ := etcd.Local(file)
	return n.dataAt(databaseIn(access.Member.DataDir))
}

func (n *simNode) openData(file manifest.File) *simData {
	if data := n.dataOf(file); data != nil {
		return data
	}
	n.failf("etcd started on a directory with no data, and would have created an empty cluster")
	return &simData{version: file.Version(), revision: 1}
}

// localMember returns etcd's pod if it takes part in the cluster.
func (n *simNode) localMember() *simPod {
	for _, p := range n.kubelet.pods {
		if p.component == manifest.Etcd && n.kubelet.up(p) {
			return p
		}
	}
	return nil
}

func (n *simNode) peersUp() int {
	up := 0
	for _, peer := range n.peers {
		if !peer.down {
			up++
		}
	}
	return up
}

func (n *simNode) isQuorum(members int) bool { return !n.noQuorum && members > (len(n.peers)+1)/2 }

func (n *simNode) hasQuorum() bool {
	return n.isQuorum(n.peersUp()) || n.localMember() != nil && n.isQuorum(n.peersUp()+1)
}

// runEtcd is one tick of the cluster: its version follows the members, and clients write while an API server serves.
func (n *simNode) runEtcd() {
	local := n.localMember()
	if local == nil || !n.hasQuorum() {
		return
	}
	behind := func(peer *simPeer) bool { return peer.etcdVersion.MinorsAfter(local.version) < 0 }
	if local.version.MinorsAfter(local.data.downgrade) == 0 && !slices.ContainsFunc(n.peers, func(peer *simPeer) bool { return peer.etcdVersion.MinorsAfter(local.version) > 0 }) {
		local.data.downgrade = manifest.Version{}
	}
	if local.version.MinorsAfter(local.data.version) > 0 && !slices.ContainsFunc(n.peers, behind) && local.data.downgrade.IsZero() {
		local.data.version = manifest.Version{Major: local.version.Major, Minor: local.version.Minor}
	}
	if local.data.revision < n.acknowledged {
		n.failf("etcd serves revision %d, after it had acknowledged a write at %d", local.data.revision, n.acknowledged)
	}
	if n.apiErr() == nil {
		local.data.revision++
		local.data.hasWrites, n.acknowledged = true, local.data.revision
	}
}

func (n *simNode) etcd() steps.Etcd {
	return steps.Etcd{
		Inspect: n.inspectEtcd, Rejoined: n.etcdRejoined, CanDowngrade: n.etcdCanDowngrade,
		Snapshot: n.snapshotEtcd, Verify: n.verifySnapshot, Restore: n.restoreSnapshot,
		ReadStored:   func(context.Context, etcd.Access, string) ([]etcd.Stored, error) { return nil, nil },
		MoveLeader:   func(context.Context, etcd.Access, manifest.Version) error { return nil },
		ChangedSince: func(context.Context, etcd.Access, string, int64) ([]etcd.Stored, error) { return nil, nil },
		RestoreMember: func(ctx context.Context, snapshot string, access etcd.Access, staging string, _ *etcd.ClusterRestore) error {
			return n.restoreSnapshot(ctx, snapshot, access, staging)
		},
		CheckOthersStopped: func(context.Context, etcd.Access, etcd.ClusterRestore) error { return nil },
		EnableDowngrade:    func(_ context.Context, _ etcd.Access, to manifest.Version) error { return n.setDowngrade(to) },
		CancelDowngrade:    func(context.Context, etcd.Access) error { return n.setDowngrade(manifest.Version{}) },
		DisarmNoSpace: func(context.Context, etcd.Access) error {
			return n.effect("disarm the alarm", func() error { n.noSpace = false; return nil })
		},
		Data: etcd.DataReader{
			HasData: func(m etcd.LocalMember) bool { return n.readData(m).Present }, ReadData: n.readData, DefaultDir: n.dataDir(),
		},
	}
}

func (n *simNode) setDowngrade(to manifest.Version) error {
	return n.effect("set etcd's downgrade", func() error {
		local := n.localMember()
		if local == nil || !n.hasQuorum() || !to.IsZero() && n.peersUp() < len(n.peers) {
			return errors.New("a member does not answer")
		}
		if local.data.downgrade = to; !to.IsZero() {
			local.data.version = to
		}
		return nil
	})
}

// openedData returns the database that a running etcd has open, or nil.
func (n *simNode) openedData() *simData {
	for _, p := range n.kubelet.pods {
		if p.data != nil && p.running() != nil {
			return p.data
		}
	}
	return nil
}

// dataFor returns what the running member has open, or else what its directory holds. It is never nil.
func (n *simNode) dataFor(access etcd.Access) *simData {
	return cmp.Or(n.openedData(), n.dataAt(databaseIn(access.Member.DataDir)), &simData{})
}

func (n *simNode) readData(member etcd.LocalMember) etcd.Data {
	return ask(n, func() etcd.Data {
		switch data := n.dataAt(databaseIn(member.DataDir)); data {
		case nil:
			return etcd.Data{Dir: member.DataDir}
		case n.openedData():
			return etcd.Data{Dir: member.DataDir, Present: true, InUse: true, HasWrites: data.hasWrites}
		default:
			return etcd.Data{Dir: member.DataDir, Present: true, Revision: data.revision, HasWrites: data.hasWrites}
		}
	})
}

func (n *simNode) inspectEtcd(_ context.Context, access etcd.Access) (etcd.Cluster, error) {
	return ask(n, func() etcd.Cluster {
		if n.etcdUnreadable {
			return etcd.Cluster{Problem: "the client certificate cannot be read"}
		}
		answering := etcd.Answering
		if n.hasQuorum() {
			answering = etcd.Healthy
		}
		data := n.dataFor(access)
		local := etcd.Member{Name: simNodeName, Local: true, Health: etcd.Stopped, Revision: data.revision}
		if p := n.localMember(); p != nil {
			local.Health, local.Version, local.StorageVersion = answering, p.version, data.version
			local.Version.Suffix = ""
		} else if n.openedData() != nil {
			local.Health, local.Revision = etcd.Silent, 0
		}
		if n.noSpace {
			local.Alarms, local.DBSize = []etcd.Alarm{etcd.NoSpace}, 2<<30
		}
		members := etcd.Cluster{Version: data.version, Downgrade: data.downgrade, Members: []etcd.Member{local}, Source: etcd.FromMembers}
		for _, peer := range n.peers {
			member := etcd.Member{Name: peer.name, Health: answering, Version: peer.etcdVersion, StorageVersion: data.version, ClientURLs: []string{"http://" + peer.name + ":2379"}}
			if peer.down {
				member = etcd.Member{Name: peer.name, Health: etcd.Silent, Problem: "connection refused"}
			}
			members.Members = append(members.Members, member)
		}
		return members
	}), nil
}

func (n *simNode) etcdRejoined(_ context.Context, _ etcd.Access, _ manifest.Version, minRevision int64) error {
	return ask(n, func() error {
		if p := n.kubelet.serving(manifest.Etcd); p == nil || p.data.revision < minRevision {
			return errors.New("etcd has not rejoined")
		}
		return nil
	})
}

func (n *simNode) etcdCanDowngrade(_ context.Context, access etcd.Access, old manifest.Version) (bool, string, error) {
	version := ask(n, func() manifest.Version { return n.dataFor(access).version })
	return old.MinorsAfter(version) >= 0, "the data is at " + version.Series(), nil
}

func (n *simNode) snapshotEtcd(_ context.Context, access etcd.Access, path string) (etcd.Info, error) {
	return etcd.Info{}, n.effect("snapshot", func() error {
		if n.localMember() == nil && n.peersUp() == 0 {
			return errNoAPI
		}
		data := *n.dataFor(access)
		data.hasWrites, data.taken = false, time.Now()
		n.putData(path, data)
		n.snapshots = append(n.snapshots, path)
		n.process.tookSnapshot = true
		return nil
	})
}

func (n *simNode) verifySnapshot(path string) (etcd.Info, error) {
	data := ask(n, func() *simData { return n.dataAt(path) })
	if data == nil {
		return etcd.Info{}, fmt.Errorf("%s is no snapshot", path)
	}
	info := etcd.Info{
		Path: path, Checksum: fmt.Sprint(data.revision), Taken: data.taken, Needs: data.version, Kubernetes: true,
		Members: []etcd.Member{{Name: simNodeName, PeerURLs: []string{"http://127.0.0.1:2380"}}},
	}
	return info, nil
}

// restoreSnapshot raises the revision above any that a client has seen, as the real one does.
func (n *simNode) restoreSnapshot(_ context.Context, snapshot string, _ etcd.Access, staging string) error {
	return n.effect("unpack the snapshot", func() error {
		data := n.dataAt(snapshot)
		if data == nil {
			return fmt.Errorf("%s is gone", snapshot)
		}
		n.putData(databaseIn(staging), simData{version: data.version, downgrade: data.downgrade, revision: n.acknowledged + 2e9})
		return nil
	})
}
