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

// readConfig fails only if the API request does. A missing kubeadm-config is not an error, because the cluster may
// have been installed without kubeadm.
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

// KubeletConfig returns the configuration from which kubeadm writes each kubelet's file.
func (c *Client) KubeletConfig(ctx context.Context) ([]byte, error) {
	var object corev1.ConfigMap
	if err := c.get(ctx, "/api/v1/namespaces/kube-system/configmaps/kubelet-config", &object); err != nil {
		return nil, fmt.Errorf("reading the ConfigMap kubelet-config: %w", err)
	}
	return []byte(object.Data["kubelet"]), nil
}

// SetConfig applies changes to kubeadm-config. It keeps all other fields, including concurrent edits. It is
// idempotent.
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

// LastToReach reports whether a component already runs a version on every node other than the given one.
//
// To decide when to set kubernetesVersion, pass the API server. kubeadm does the same, and it is the only component
// whose version does not come from a mirror pod that may be stale.
func (inv *Inventory) LastToReach(node string, component manifest.Component, version manifest.Version) bool {
	for _, instance := range inv.Of(component) {
		if instance.Node != node && (instance.Version.Compare(version) != 0 || instance.Emulates()) {
			return false
		}
	}
	return true
}
