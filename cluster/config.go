package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
)

const (
	configPath = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config"
	configKey  = "ClusterConfiguration"
)

// readConfig fails only when the cluster cannot be asked: kubeadm need not have made it.
func (c *Client) readConfig(ctx context.Context, inv *Inventory) error {
	var object corev1.ConfigMap
	switch err := c.get(ctx, configPath, &object); {
	case apierrors.IsNotFound(err):
		inv.ConfigErr = errors.New("kube-system has no ConfigMap kubeadm-config")
	case err != nil:
		return err
	default:
		inv.Config, inv.ConfigErr = kubeadm.ParseConfig(object.Data[configKey])
	}
	return nil
}

// SetConfig returns each field of kubeadm-config its change's To, and keeps the
// rest, including what others write meanwhile. It can be repeated.
func (c *Client) SetConfig(ctx context.Context, changes ...kubeadm.Change) (changed bool, err error) {
	err = retryOnConflict(func() error {
		var object corev1.ConfigMap
		if err := c.get(ctx, configPath, &object); err != nil {
			return fmt.Errorf("reading kubeadm-config: %w", err)
		}
		text, err := kubeadm.Edit(object.Data[configKey], changes...)
		if err != nil || text == object.Data[configKey] {
			return err
		}
		object.Data[configKey], changed = text, true
		if err := c.send(ctx, http.MethodPut, configPath, &object); err != nil {
			return fmt.Errorf("writing kubeadm-config: %w", err)
		}
		return nil
	})
	return changed && err == nil, err
}

// LastToReach reports whether a component already runs a version on every node but one.
//
// For kubernetesVersion, ask about the API server. kubeadm goes by it too, and it is
// the one component whose version does not come from a mirror pod that may be stale.
func (inv *Inventory) LastToReach(node string, component manifest.Component, version manifest.Version) bool {
	for _, instance := range inv.Of(component) {
		if instance.Node != node && instance.Version.Compare(version) != 0 {
			return false
		}
	}
	return true
}
