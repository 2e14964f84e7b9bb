package upgrade

import (
	"context"
	"errors"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest/merge"
	"kubestep/node"
	"kubestep/node/kubelet"
)

// The simulated cluster has no add-ons and no workers, and its kubelet has no binary. The lab tests those.

var errNotSimulated = errors.New("the simulation has no such thing")

func (simRuntime) KubeletHost(context.Context) kubelet.Host { return kubelet.Host{} }
func (simRuntime) KubeletPID() int                          { return 0 }
func (simRuntime) KubeletLog(context.Context) []string      { return nil }
func (simRuntime) ReloadUnits(context.Context) error        { return errNotSimulated }

func (simRuntime) ReadKubeletBinaries(context.Context, string) (node.KubeletBinaries, error) {
	return node.KubeletBinaries{}, errNotSimulated
}

func (simCluster) ReadObject(context.Context, string) (*merge.Value, error) { return nil, nil }
func (simCluster) ChangeObject(context.Context, kubeadm.ObjectChange) error { return errNotSimulated }
func (simCluster) FailingPod(context.Context, cluster.Rollout) (string, error) {
	return "", errNotSimulated
}
func (simCluster) SetCordoned(context.Context, string, bool) error { return errNotSimulated }

func (simCluster) RecordPatches(context.Context, string, string, []string) error {
	return errNotSimulated
}

func (simCluster) Rollout(context.Context, kubeadm.Addon) (cluster.Rollout, error) {
	return cluster.Rollout{}, errNotSimulated
}

func (simCluster) Heartbeat(context.Context, string) (cluster.Node, time.Time, error) {
	return cluster.Node{}, time.Time{}, errNotSimulated
}

func (simCluster) NodeInventory(context.Context, string) (*cluster.Inventory, error) {
	return nil, errNotSimulated
}
