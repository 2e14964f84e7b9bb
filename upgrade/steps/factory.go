// Package steps has the kinds of step, one in each file. Each implements engine.Step.
package steps

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// New returns the behaviour of a step. A new kind of step gets a case here.
func (f *Factory) New(state *model.StepState) engine.Step {
	pod := &podStep{f, state}
	switch {
	case state.Action == model.ActionRenewCerts:
		return &renewalStep{f, state}
	case state.Action == model.ActionKubeadmConfig, state.Action == model.ActionFinish:
		return &kubeadmStep{f, state}
	case state.Action == model.ActionAddon:
		return &addonStep{f, state}
	case state.Action == model.ActionDrain, state.Action == model.ActionUncordon:
		return &drainStep{f, state}
	case state.Action == model.ActionKubelet:
		return &kubeletStep{pod}
	case state.Action == model.ActionWrite, state.Action == model.ActionNone:
		return &writeStep{f, state}
	case state.Action == model.ActionEnableDowngrade, state.Action == model.ActionCancelDowngrade:
		return &downgradeStep{pod}
	case state.Stage != "":
		return f.newStageStep(state)
	case state.Action == model.ActionRestore:
		return &restoreStep{etcdStep{pod}}
	case state.Component == manifest.Etcd:
		return &etcdStep{pod}
	case state.StandIn:
		return &standInStep{newAPIServerStep(pod)}
	case state.Component == manifest.APIServer:
		return newAPIServerStep(pod)
	}
	return pod
}

// A Factory makes the steps of one run, and holds what they have in common.
type Factory struct {
	Record   *model.Record
	Options  model.Options
	NodeName string
	// KubeletKubeconfig and PodLogsDir are the kubelet's settings.
	KubeletKubeconfig, PodLogsDir string

	Progress *model.Progress
	Pods     *staticpod.Replacer
	Node     Node
	// API is nil if no client could be made, as when the kubeconfig cannot be read.
	API     API
	Outside Outside

	// stopRedirect is set while a stand-in takes the API server's connections, and standIn is then its manifest.
	stopRedirect func()
	standIn      manifest.File
}

// Outside is what steps use besides the node and the Kubernetes API.
type Outside struct {
	Etcd    Etcd
	Drainer Drainer
	// Host is the node's root directory, for lint.
	Host     fs.FS
	ReadFile func(path string) model.NodeFile
	// RunDir is a directory that a reboot empties.
	RunDir         string
	ConnectService func(kubeconfig, server string) (Service, error)
	// Dial reaches the real API server even while connections go to a stand-in.
	Dial         func(ctx context.Context, network, address string) (net.Conn, error)
	ServedExpiry func(ctx context.Context, server string) (time.Time, error)
}

// Node is the part of node.Node that steps use.
type Node interface {
	staticpod.Node
	Pull(ctx context.Context, image manifest.Image) error
	Steer(ctx context.Context, apiServer, standIn manifest.File) (stop func(), err error)
	KubeletPID() int
	KubeletLog(ctx context.Context) []string
	ReloadUnits(ctx context.Context) error
}

// Drainer is implemented by drain.Kubectl.
type Drainer interface {
	Pods(ctx context.Context, d cluster.Drain) (int, error)
	Evict(ctx context.Context, d cluster.Drain, timeout time.Duration) error
}

// API is the part of cluster.Client that steps use.
type API interface {
	Inventory(ctx context.Context) (*cluster.Inventory, error)
	SetConfig(ctx context.Context, changes ...kubeadm.Change) (bool, error)
	Reload(localServer string) error
	ReadBaseline(ctx context.Context, local cluster.Local) (cluster.Baseline, error)
	CheckReady(ctx context.Context, local cluster.Local) error
	OldestRequest(ctx context.Context, local cluster.Local) (time.Duration, error)
	Confirm(ctx context.Context, local cluster.Local, ability cluster.Ability, b cluster.Baseline) error
	Prove(ctx context.Context, elections ...cluster.Election) ([]cluster.Leader, error)
	Leader(ctx context.Context, e cluster.Election) (cluster.Leader, error)
	AwaitLeader(ctx context.Context, e cluster.Election) (cluster.Leader, error)
	ExpireLeader(ctx context.Context, e cluster.Election, observed cluster.Leader) (bool, error)
	KubeletConfig(ctx context.Context) ([]byte, error)
	FinishOptions(ctx context.Context, inv *cluster.Inventory, version manifest.Version) (kubeadm.FinishOptions, error)
	Finish(ctx context.Context, node string, binary kubeadm.Binary, o kubeadm.FinishOptions) (string, error)
	ChangeObject(ctx context.Context, change kubeadm.ObjectChange) error
	Rollout(ctx context.Context, addon kubeadm.Addon) (cluster.Rollout, error)
	FailingPod(ctx context.Context, r cluster.Rollout) (string, error)
	Heartbeat(ctx context.Context, node string) (cluster.Node, time.Time, error)
	SetCordoned(ctx context.Context, node string, cordoned bool) error
}

// Service is implemented by standin.Service.
type Service interface {
	RenewHold(ctx context.Context) error
	Hold(ctx context.Context) error
	Release(ctx context.Context) error
}

// Etcd holds the functions of package etcd that reach a cluster or its files.
type Etcd struct {
	Inspect       func(context.Context, etcd.Access) (etcd.Cluster, error)
	Rejoined      func(ctx context.Context, access etcd.Access, want manifest.Version, minRevision int64) error
	CanDowngrade  func(context.Context, etcd.Access, manifest.Version) (bool, string, error)
	Snapshot      func(ctx context.Context, access etcd.Access, path string) (etcd.Info, error)
	Verify        func(path string) (etcd.Info, error)
	Restore       func(ctx context.Context, snapshot string, access etcd.Access, stagingDir string) error
	ReadStored    func(ctx context.Context, access etcd.Access, prefix string) ([]etcd.Stored, error)
	MoveLeader    func(ctx context.Context, access etcd.Access, target manifest.Version) error
	DisarmNoSpace func(context.Context, etcd.Access) error
	Data          etcd.DataReader

	EnableDowngrade func(context.Context, etcd.Access, manifest.Version) error
	CancelDowngrade func(context.Context, etcd.Access) error

	ChangedSince       func(ctx context.Context, access etcd.Access, prefix string, revision int64) ([]etcd.Stored, error)
	RestoreMember      func(ctx context.Context, snapshot string, access etcd.Access, stagingDir string, r *etcd.ClusterRestore) error
	CheckOthersStopped func(context.Context, etcd.Access, etcd.ClusterRestore) error
}

// manifests returns what the manifests directory now holds.
func (f *Factory) manifests() model.Manifests { return f.Pods.Dir.Expected }

// namesOf returns the names of those components' manifests that this node has.
func (f *Factory) namesOf(components ...manifest.Component) []string {
	var names []string
	for _, component := range components {
		if file, ok := f.manifests().Component(component); ok {
			names = append(names, file.Name())
		}
	}
	return names
}

// errNoCluster is the error of a step that needs the API, in a run that could not load any credentials.
var errNoCluster = &model.ResumableError{
	Err:  errors.New("the cluster cannot be reached, because there is no usable kubeconfig file"),
	Hint: "`kubestep status` shows why; --kubeconfig names another file",
}
