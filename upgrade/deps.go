package upgrade

import (
	"context"
	"os"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/kubeadm"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/merge"
	"kubestep/node"
	"kubestep/node/kubelet"
	"kubestep/node/rehearsal"
	"kubestep/node/standin"
	"kubestep/node/steer"
	"kubestep/node/systemd"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/steps"
)

// deps is every system that a session talks to. The simulation has its own of each.
type deps struct {
	steps.Outside
	fs disk.FS

	sshConnection string

	openNode      func() (nodeClient, kubelet.Config, error)
	connect       func(cluster.Options) (clusterClient, error)
	findKubeadm   func(ctx context.Context, paths ...string) ([]kubeadm.Binary, error)
	newerDefaults func(kubeadm.Binary, context.Context, kubeadm.Inputs, manifest.File) (merge.Result, error)
	journal       func(systemd.Priority, string, systemd.Fields) error
	runHook       func(ctx context.Context, command string, env []string) (output string, err error)
}

// nodeClient is implemented by node.Node.
type nodeClient interface {
	steps.Node
	Follow(manifestsDir string) (journalErr, inotifyErr error)
	Rehearse(ctx context.Context, request rehearsal.Request) (rehearsal.Verdict, error)
	CheckDetection(ctx context.Context, files []manifest.File) []lint.Finding
	ImageRisks(ctx context.Context, images []manifest.Image) []lint.Finding
	KubeletAge() time.Duration
	KubeletHost(ctx context.Context) kubelet.Host
	ReadKubeletBinaries(ctx context.Context, path string) (node.KubeletBinaries, error)
	StandInFacts(apiServer manifest.File) standin.Facts
	Close()
}

// clusterClient is cluster.Client, with a lock that the simulation can replace.
type clusterClient interface {
	steps.API
	Check(ctx context.Context, inv *cluster.Inventory, node string, from, to manifest.Version) []lint.Finding
	NodeInventory(ctx context.Context, node string) (*cluster.Inventory, error)
	ReadObject(ctx context.Context, path string) (*merge.Value, error)
	RecordPatches(ctx context.Context, node, dir string, checksums []string) error
	TokenKeys(ctx context.Context) ([]string, error)
	acquire(ctx context.Context, node, who string) (lease, error)
}

// lease is implemented by cluster.Lock.
type lease interface {
	Mark(ctx context.Context, run string) error
	Held() bool
	Release(ctx context.Context) error
	ReleaseUnfinished(ctx context.Context) error
}

type realCluster struct{ *cluster.Client }

func (c realCluster) acquire(ctx context.Context, node, who string) (lease, error) {
	lock, err := c.Acquire(ctx, node, who)
	if err != nil {
		return nil, err
	}
	return lock, nil
}

func defaultDeps(overrides kubelet.Overrides, drainer steps.Drainer) deps {
	return deps{
		Outside: steps.Outside{
			Etcd: steps.Etcd{
				Inspect: etcd.Inspect, Rejoined: etcd.Rejoined, CanDowngrade: etcd.CanDowngrade,
				Snapshot: etcd.Snapshot, Verify: etcd.Verify, Restore: etcd.Restore,
				ReadStored: etcd.ReadStored, DisarmNoSpace: etcd.DisarmNoSpace, MoveLeader: etcd.MoveLeader,
				EnableDowngrade: etcd.EnableDowngrade, CancelDowngrade: etcd.CancelDowngrade,
				RestoreMember: etcd.RestoreMember, CheckOthersStopped: etcd.CheckOthersStopped, ChangedSince: etcd.ChangedSince,
				Data: etcd.DataReader{HasData: etcd.HasData, ReadData: etcd.ReadData, DefaultDir: etcd.DefaultDataDir},
			},
			Host: os.DirFS("/"), ReadFile: model.ReadNodeFile, RunDir: "/run/kubestep",
			ConnectService: func(kubeconfig, server string) (steps.Service, error) {
				return standin.ConnectService(kubeconfig, server)
			},
			ServedExpiry: cluster.ServedExpiry, Dial: steer.Direct, Drainer: drainer,
		},
		fs: disk.OS{}, sshConnection: os.Getenv("SSH_CONNECTION"),
		openNode: func() (nodeClient, kubelet.Config, error) {
			n, err := node.Open(overrides)
			if err != nil {
				return nil, kubelet.Config{}, err
			}
			return n, n.Config, nil
		},
		connect: func(o cluster.Options) (clusterClient, error) {
			client, err := cluster.Connect(o)
			if err != nil {
				return nil, err
			}
			return realCluster{client}, nil
		},
		findKubeadm:   kubeadm.Find,
		newerDefaults: kubeadm.Binary.NewerDefaults,
		journal:       systemd.Log,
		runHook:       engine.RunShell,
	}
}
