package upgrade

import (
	"cmp"
	"context"
	"crypto/rand"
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
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/facts"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
)

// gathered is the facts for a plan, and what came up while they were read.
type gathered struct {
	planner.Facts
	request  model.Request
	node     *facts.Node
	findings model.Findings
	// blocked says that the findings leave nothing to plan, and locked that another run is the reason.
	blocked, locked bool
}

// block records a refusal that leaves nothing to plan.
func (g *gathered) block(rule lint.Rule, component manifest.Component, format string, args ...any) model.FindingBuilder {
	g.blocked = true
	return g.findings.Add(lint.Error, rule, component, format, args...)
}

func (s *Session) gather(ctx context.Context, req model.Request) (*gathered, error) {
	g := &gathered{Facts: planner.Facts{Now: time.Now(), ReadFile: readingOnce(s.deps.ReadFile)}, request: req}
	if s.opts.Offline {
		s.readManifests(ctx, g)
		g.Members, g.Etcd = cluster.Members("", g.Manifests), etcdByTag(withGivenEtcd(g.Manifests, req))
		return g, nil
	}
	for _, stage := range []func(context.Context, *gathered){s.lockNode, s.readManifests, s.readHistory, s.openNode,
		s.readHealth, s.askCluster} {
		stage(ctx, g)
		if g.blocked || ctx.Err() != nil {
			return g, ctx.Err()
		}
	}

	var asking sync.WaitGroup
	asking.Go(func() { g.node.ReadEtcd(ctx, withGivenEtcd(g.Manifests, req), s.deps.Etcd.Inspect) })
	asking.Go(func() { g.KubeadmFacts = s.gatherKubeadm(ctx, g, req) })
	g.KubeletFacts = s.gatherKubelet(ctx, g, req)
	if apiServer, ok := g.Manifests.Component(manifest.APIServer); ok && (req.StandIn || req.StandInByDefault) {
		g.StandIn = s.node.StandInFacts(apiServer)
	}
	if req.Kind == model.KindRestore {
		g.Snapshot, g.SnapshotErr = s.deps.Etcd.Verify(req.Path)
		if apiServer, ok := g.Manifests.Component(manifest.APIServer); ok {
			g.Authorities, _ = etcd.Authorities(apiServer)
			g.ChangedSinceSnapshot = s.changedSinceSnapshot(ctx, g, apiServer)
		}
		g.Random = rand.Text()
	}
	asking.Wait()
	g.NodeName, g.Host, g.Members = g.node.Name, s.deps.Host, g.node.Members
	g.HasImage = func(image manifest.Image) bool {
		id, _ := s.node.ImageID(ctx, image) // the check of the images reports a runtime that does not answer
		return id != ""
	}
	g.KnownGood = s.store.KnownGood(g.Records)
	g.Etcd, g.ExternalEtcd = *g.node.Etcd, g.node.ExternalEtcd
	return g, ctx.Err()
}

// changedSinceSnapshot returns nothing if etcd does not answer soon, or has been restored since.
func (s *Session) changedSinceSnapshot(ctx context.Context, g *gathered, apiServer manifest.File) []etcd.Stored {
	access, err := etcd.Find(g.Manifests)
	if err != nil || g.SnapshotErr != nil || model.Unfinished(g.Records) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	changed, _ := s.deps.Etcd.ChangedSince(ctx, access, editcheck.EtcdPrefix(apiServer), g.Snapshot.Revision)
	return changed
}

// readingOnce makes every part of a plan see the same content of a file.
func readingOnce(read func(string) model.NodeFile) func(string) model.NodeFile {
	var files sync.Map
	return func(path string) model.NodeFile {
		file, known := files.Load(path)
		if !known {
			file, _ = files.LoadOrStore(path, read(path))
		}
		return file.(model.NodeFile)
	}
}

const offlineHint = "run as root on a control-plane node, " +
	"or pass --offline with --manifests-dir to a dry run on copies of the files"

func (s *Session) lockNode(_ context.Context, g *gathered) {
	var err error
	switch {
	case s.unlockNode != nil:
	case !s.opts.DryRun:
		if s.onWorkerWithoutManifests(g) {
			_ = os.Mkdir(s.opts.ManifestsDir, 0o700) // the lock reports an error
		}
		s.unlockNode, err = disk.Lock(s.opts.ManifestsDir)
	case disk.Locked(s.opts.ManifestsDir):
		err = disk.ErrLocked
	}
	g.locked = errors.Is(err, disk.ErrLocked)
	if g.locked {
		holder := "another kubestep"
		if last := s.store.Unfinished(); last != nil {
			holder = fmt.Sprintf("run %s by %s (%s)", last.ID, last.Who, last.Command)
		}
		g.block(model.RuleNodeLocked, model.AboutKubestep, "%s is already changing this node", holder).
			Hint("try again when it has ended, or queue behind it with --wait")
	} else if err != nil {
		g.block(model.RuleNodeUnusable, model.AboutKubestep, "the node cannot be locked: %v", err).Hint(offlineHint)
	}
}

// onWorkerWithoutManifests reports whether this is a worker with no manifests directory, which `kubeadm join` does not create.
func (s *Session) onWorkerWithoutManifests(g *gathered) bool {
	dir := s.opts.ManifestsDir
	return g.request.SuitsWorker() && !disk.Exists(dir) && disk.Exists(filepath.Join(dir, "../kubelet.conf"))
}

func (s *Session) readManifests(_ context.Context, g *gathered) {
	if s.onWorkerWithoutManifests(g) {
		return
	}
	var err error
	if g.Manifests, g.Interim, err = model.ReadManifests(s.opts.ManifestsDir); err != nil {
		g.block(model.RuleNodeUnusable, model.AboutKubestep, "the manifests cannot be listed: %v", err).Hint(offlineHint)
	}
}

func (s *Session) readHistory(_ context.Context, g *gathered) {
	var err error
	g.Records, err = s.store.Load()
	if errors.Is(err, fs.ErrPermission) {
		g.block(model.RuleNodeUnusable, model.AboutKubestep, "the history cannot be read: %v", err).Hint(offlineHint)
	} else if err != nil {
		g.findings.Add(lint.Error, model.RuleHistoryUnreadable, model.AboutKubestep, "%v", err).
			Hint("that run may be unfinished; if it is not, move its directory out of %s", s.opts.StateDir)
	}
}

func (s *Session) openNode(ctx context.Context, g *gathered) {
	if s.node == nil {
		var err error
		if s.node, s.kubelet, err = s.deps.openNode(); err != nil {
			g.block(model.RuleNodeUnusable, model.AboutKubelet, "%v", err).Hint(offlineHint)
			return
		}
	}
	g.node = facts.Read(s.opts.ManifestsDir, g.Manifests, s.kubelet)
	if path := s.kubelet.StaticPodPath; path != "" && !g.node.KubeletReadsFiles && !s.onWorkerWithoutManifests(g) {
		g.block(model.RuleDirectoryUnused, model.AboutKubelet,
			"the kubelet takes its static pods from %s, not from %s", path, s.opts.ManifestsDir).
			Hint("name that directory with --manifests-dir, or pass --offline to a dry run on copies")
	} else if wrong := s.node.CheckDetection(ctx, g.Manifests); len(wrong) > 0 {
		g.findings, g.blocked = append(g.findings, wrong...), true
	}
}

// aboutKubelet reports whether the request restarts the kubelet, or rolls back a run that was doing so.
func (g *gathered) aboutKubelet() bool {
	last := model.Unfinished(g.Records)
	return g.request.Kind == model.KindKubelet || g.request.Kind == model.KindRollback && last != nil && last.Kind == model.KindKubelet
}

func (s *Session) askCluster(ctx context.Context, g *gathered) {
	s.progress.Activityf("reading the state of the cluster")
	if s.cluster == nil {
		s.cluster = &clusterLock{opts: s.opts, nodeName: s.kubelet.NodeName, progress: s.progress}
		s.cluster.onWorker = !g.Manifests.HasControlPlane() && (g.request.SuitsWorker() || g.aboutKubelet())
		options := cluster.Options{Kubeconfig: s.opts.Kubeconfig, LocalServer: cluster.ServerURL(g.Manifests)}
		if s.cluster.onWorker {
			options.Kubeconfig = cmp.Or(options.Kubeconfig, s.kubelet.Kubeconfig)
		}
		s.cluster.api, s.cluster.connectErr = s.deps.connect(options)
	}
	if last := model.Unfinished(g.Records); last != nil && last.Restore != nil {
		g.Unreachable = errors.New("etcd is being restored")
		return
	} else if g.request.Restore.InStages() {
		g.Inventory, g.Unreachable = s.cluster.look(ctx)
	} else {
		g.Inventory, g.Unreachable = s.cluster.join(ctx)
	}
	g.Rejected = s.opts.Kubeconfig == "" && cluster.IsRejection(g.Unreachable)
	s.cluster.checked = g.Inventory != nil // by the planner and by preflight
	if held, ok := errors.AsType[*cluster.HeldError](g.Unreachable); ok {
		g.findings, g.blocked, g.locked = append(g.findings, held.Finding()), true, true
	} else if left, ok := errors.AsType[*cluster.UnfinishedError](g.Unreachable); ok {
		g.findings, g.blocked = append(g.findings, left.Finding()), true
	}
}

// withGivenEtcd lets the manifest that a request brings say where etcd is, when the one on disk is broken or missing.
func withGivenEtcd(files model.Manifests, req model.Request) model.Manifests {
	if _, ok := files.Component(manifest.Etcd); ok || req.Content == nil {
		return files
	}
	return append(slices.Clone(files), manifest.Parse(req.Path, req.Content))
}

// etcdByTag stands for the cluster offline: one healthy member that runs what its manifest says.
func etcdByTag(files model.Manifests) etcd.Cluster {
	file, ok := files.Component(manifest.Etcd)
	if !ok {
		return etcd.Cluster{}
	}
	version := file.Version()
	return etcd.Cluster{
		Version: manifest.Version{Major: version.Major, Minor: version.Minor},
		Members: []etcd.Member{{Name: "this member", Local: true, Health: etcd.Healthy, Version: version}},
	}
}
