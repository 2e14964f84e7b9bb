package upgrade

import (
	"context"
	"io/fs"
	"os"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/kubeadm"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/node/imagecheck"
	"kubestep/node/kubelet"
	"kubestep/node/standin"
	"kubestep/node/systemd"
	"kubestep/watch"
)

// outside is every system that a session talks to. The simulation has its own of each.
type outside struct {
	fs disk.FS
	// host is the node's root, for lint.
	host fs.FS
	// runDir is emptied by a reboot.
	runDir        string
	sshConnection string

	openNode    func() (machine, kubelet.Config, error)
	connect     func(cluster.Options) (clusterAPI, error)
	service     func(kubeconfig, server string) (serviceHold, error)
	etcd        etcdStore
	findKubeadm func(ctx context.Context, paths ...string) ([]kubeadm.Binary, error)
	renewCerts  func(b kubeadm.Binary, ctx context.Context, kubeconfig string) (string, error)
	journal     func(systemd.Priority, string, systemd.Fields) error
	runHook     func(ctx context.Context, command string, env []string) (output string, err error)
}

// machine is implemented by node.Node.
type machine interface {
	Follow(manifestsDir string) (journalErr, inotifyErr error)
	Observe(ctx context.Context, probed ...manifest.File) watch.Observation
	Wait(ctx context.Context, limit time.Duration)
	Close()

	ImageID(ctx context.Context, image manifest.Image) (string, error)
	Pull(ctx context.Context, image manifest.Image) error
	Try(ctx context.Context, file manifest.File) (imagecheck.Verdict, error)
	Stop(ctx context.Context, container string, grace time.Duration) error
	Remove(ctx context.Context, container string) error
	Refusing(ctx context.Context, file manifest.File) bool

	KubeletDown(ctx context.Context) string
	KubeletAge() time.Duration
	AwaitingSync(ctx context.Context) bool
	RestartKubelet(ctx context.Context) error

	StandInFacts(apiServer manifest.File) standin.Facts
	Steer(ctx context.Context, apiServer, standIn manifest.File) (stop func(), err error)
}

// clusterAPI is implemented by cluster.Client.
type clusterAPI interface {
	Inventory(ctx context.Context) (*cluster.Inventory, error)
	Check(ctx context.Context, inv *cluster.Inventory, node string, from, to manifest.Version) []lint.Finding
	lock(ctx context.Context, node, who string) (clusterLock, error)
	SetConfig(ctx context.Context, changes ...kubeadm.Change) (bool, error)
	Prove(ctx context.Context) ([]cluster.Leader, error)
	Leader(ctx context.Context, component manifest.Component) (cluster.Leader, error)
	AwaitLeader(ctx context.Context, component manifest.Component) (cluster.Leader, error)
	ExpireLeader(ctx context.Context, component manifest.Component, observed cluster.Leader) (bool, error)
	FinishOptions(ctx context.Context, inv *cluster.Inventory, version manifest.Version) (kubeadm.FinishOptions, error)
	Finish(ctx context.Context, node string, binary kubeadm.Binary, o kubeadm.FinishOptions) (string, error)
}

// clusterLock is implemented by cluster.Lock.
type clusterLock interface {
	Mark(ctx context.Context, run string) error
	Held() bool
	Release(ctx context.Context) error
	Leave(ctx context.Context) error
}

// serviceHold is implemented by standin.Service.
type serviceHold interface {
	Hold(ctx context.Context) error
	Release(ctx context.Context) error
}

// etcdStore holds the functions of package etcd that reach a cluster or its files.
type etcdStore struct {
	inspect  func(context.Context, etcd.Access) (etcd.Cluster, error)
	rejoined func(context.Context, etcd.Access, manifest.Version) error
	canRead  func(context.Context, etcd.Access, manifest.Version) (bool, string, error)
	snapshot func(ctx context.Context, access etcd.Access, path string) (etcd.Info, error)
	verify   func(path string) (etcd.Info, error)
	restore  func(ctx context.Context, snapshot string, access etcd.Access, stagingDir string) error
}

type clusterClient struct{ *cluster.Client }

func (c clusterClient) lock(ctx context.Context, node, who string) (clusterLock, error) {
	lock, err := c.Acquire(ctx, node, who)
	if err != nil {
		return nil, err
	}
	return lock, nil
}

func thisMachine(sshConnection string) outside {
	return outside{
		fs: disk.OS{}, host: os.DirFS("/"), runDir: "/run/kubestep", sshConnection: sshConnection,
		openNode: func() (machine, kubelet.Config, error) {
			n, err := node.Open()
			if err != nil {
				return nil, kubelet.Config{}, err
			}
			return n, n.Config, nil
		},
		connect: func(o cluster.Options) (clusterAPI, error) {
			client, err := cluster.Connect(o)
			if err != nil {
				return nil, err
			}
			return clusterClient{client}, nil
		},
		service: func(kubeconfig, server string) (serviceHold, error) {
			return standin.ConnectService(kubeconfig, server)
		},
		etcd:        etcdStore{etcd.Inspect, etcd.Rejoined, etcd.CanRead, etcd.Snapshot, etcd.Verify, etcd.Restore},
		findKubeadm: kubeadm.Find,
		renewCerts:  kubeadm.Binary.RenewCerts,
		journal:     systemd.Log,
		runHook:     runShell,
	}
}
