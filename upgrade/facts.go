package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// facts is all that a planner knows. Offline, only the first group is set.
type facts struct {
	now     time.Time
	files   directory
	interim []string // files that a run has marked
	members []skew.Member
	etcd    etcd.Cluster

	node    string
	host    fs.FS
	health  map[string]health // by file name
	records []*record
	// inventory is nil when the cluster cannot be asked, and unreachable says why.
	inventory    *cluster.Inventory
	unreachable  error
	externalEtcd bool
	kubeadms     []kubeadm.Binary
	kubeadmErr   error
	certificates []cluster.Certificate

	// These are for a restore.
	snapshot    etcd.Info
	snapshotErr error
	authorities []etcd.Authority

	// findings came up on the way. With blocked, they are all that there is to say.
	findings        findings
	blocked, locked bool
}

func (s *Session) gather(ctx context.Context, req Request) (*facts, error) {
	f := &facts{now: time.Now()}
	if s.opts.Offline {
		s.readFiles(f)
		f.members, f.etcd = cluster.Members("", f.files), etcdByTag(f.files.orGiven(req))
		return f, nil
	}
	for _, stage := range []func(context.Context, *facts){s.lockNode, s.readNode, s.openNode, s.observeHealth, s.askCluster} {
		if stage(ctx, f); f.blocked || ctx.Err() != nil {
			return f, ctx.Err()
		}
	}

	f.host, f.members = s.outside.host, cluster.LocalMembers(f.node, f.files)
	f.certificates = cluster.Certificates(filepath.Dir(s.opts.ManifestsDir))
	var asking sync.WaitGroup
	if access, err := etcd.Find(f.files.orGiven(req)); err == nil {
		f.externalEtcd = access.Member.DataDir == ""
		asking.Go(func() { f.etcd, _ = s.outside.etcd.inspect(ctx, access) }) // the cluster holds the reason
	}
	if req.Kind == KindFinish || len(req.Via) > 0 || req.RenewCerts {
		asking.Go(func() { f.kubeadms, f.kubeadmErr = s.outside.findKubeadm(ctx, req.Kubeadm...) })
	}
	if req.Kind == KindRestore {
		f.snapshot, f.snapshotErr = s.outside.etcd.verify(req.Path)
		if apiServer, ok := f.files.component(manifest.APIServer); ok {
			f.authorities, _ = etcd.Authorities(apiServer)
		}
	}
	asking.Wait()
	return f, ctx.Err()
}

// block records a refusal that leaves nothing to plan.
func (f *facts) block(rule lint.Rule, component manifest.Component, format string, args ...any) remark {
	f.blocked = true
	return f.findings.add(lint.Error, rule, component, format, args...)
}

const offlineHint = "run as root on a control-plane node, or pass --offline with --manifests-dir to a dry run on copies of the files"

func (s *Session) readFiles(f *facts) {
	var err error
	if f.files, f.interim, err = readDirectory(s.opts.ManifestsDir); err != nil {
		f.block(ruleNodeUnusable, aboutKubestep, "the manifests cannot be listed: %v", err).hint(offlineHint)
	}
}

func (s *Session) lockNode(_ context.Context, f *facts) {
	var err error
	switch {
	case s.unlockNode != nil:
	case !s.opts.DryRun:
		s.unlockNode, err = disk.Lock(s.opts.ManifestsDir)
	case disk.Locked(s.opts.ManifestsDir):
		err = disk.ErrLocked
	}
	if f.locked = errors.Is(err, disk.ErrLocked); f.locked {
		holder := "another kubestep"
		if records, _ := s.history.load(); unfinished(records) != nil {
			last := unfinished(records)
			holder = fmt.Sprintf("run %s by %s (%s)", last.ID, last.Who, last.Command)
		}
		f.block(ruleNodeLocked, aboutKubestep, "%s holds this node", holder).hint("try again when it has ended, or queue behind it with --wait")
	} else if err != nil {
		f.block(ruleNodeUnusable, aboutKubestep, "the node cannot be locked: %v", err).hint(offlineHint)
	}
}

func (s *Session) readNode(_ context.Context, f *facts) {
	s.readFiles(f)
	var err error
	if f.records, err = s.history.load(); errors.Is(err, fs.ErrPermission) {
		f.block(ruleNodeUnusable, aboutKubestep, "the history cannot be read: %v", err).hint(offlineHint)
	} else if err != nil {
		f.findings.add(lint.Error, ruleHistoryUnreadable, aboutKubestep, "%v", err).
			hint("that run may be unfinished; if it is not, move its directory out of %s", s.opts.StateDir)
	}
}

func (s *Session) openNode(_ context.Context, f *facts) {
	if f.node = s.nodeName; s.node != nil {
		return
	}
	node, config, err := s.outside.openNode()
	if err != nil {
		f.block(ruleNodeUnusable, aboutKubelet, "%v", err).hint(offlineHint)
		return
	}
	s.node, s.nodeName, f.node = node, config.NodeName, config.NodeName
	if config.StaticPodPath != "" && !sameFile(config.StaticPodPath, s.opts.ManifestsDir) {
		f.block(ruleDirectoryUnused, aboutKubelet, "the kubelet takes its static pods from %s, not from %s", config.StaticPodPath, s.opts.ManifestsDir).
			hint("name that directory with --manifests-dir, or pass --offline to a dry run on copies")
	}
}

func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

// askCluster takes the cluster's lock before it looks, so that what it sees stays true.
func (s *Session) askCluster(ctx context.Context, f *facts) {
	s.events.activityf("asking the cluster")
	inventory, err := s.joinCluster(ctx, f.files)
	if held, ok := errors.AsType[*cluster.HeldError](err); ok {
		f.findings, f.blocked, f.locked = append(f.findings, held.Finding()), true, true
	} else if left, ok := errors.AsType[*cluster.UnfinishedError](err); ok {
		f.findings, f.blocked = append(f.findings, left.Finding()), true
	}
	f.inventory, f.unreachable = inventory, err
}

func (s *Session) joinCluster(ctx context.Context, files directory) (inventory *cluster.Inventory, err error) {
	if s.api == nil {
		if s.api, err = s.outside.connect(cluster.Options{Kubeconfig: s.opts.Kubeconfig, LocalServer: cluster.ServerURL(files)}); err != nil {
			return nil, err
		}
	}
	if s.lease == nil && !s.opts.DryRun {
		if s.lease, err = s.api.lock(ctx, s.nodeName, s.opts.Who); err != nil {
			return nil, err
		}
	}
	if inventory, err = s.api.Inventory(ctx); err != nil {
		return nil, err
	}
	if err := inventory.Lock.Blocks(s.nodeName); err != nil {
		return nil, err
	}
	return inventory, nil
}

// orGiven lets the manifest that a request brings say where etcd is, when the one on disk is broken or missing.
func (d directory) orGiven(req Request) directory {
	if _, ok := d.component(manifest.Etcd); ok || req.Content == nil {
		return d
	}
	return append(slices.Clone(d), manifest.Parse(req.Path, req.Content))
}

// etcdByTag stands for the cluster offline: one healthy member that runs what its manifest says.
func etcdByTag(files directory) etcd.Cluster {
	file, ok := files.component(manifest.Etcd)
	if !ok {
		return etcd.Cluster{}
	}
	version := file.Version()
	return etcd.Cluster{
		Version: manifest.Version{Major: version.Major, Minor: version.Minor},
		Members: []etcd.Member{{Name: "this member", Local: true, Health: etcd.Healthy, Version: version}},
	}
}
