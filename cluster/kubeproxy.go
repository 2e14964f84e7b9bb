package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
)

const (
	kubeProxyPath       = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
	kubeProxyConfigPath = "/api/v1/namespaces/kube-system/configmaps/kube-proxy"
)

// readKubeProxy returns nil if the cluster has no kube-proxy.
func (c *Client) readKubeProxy(ctx context.Context) (*kubeadm.Proxy, error) {
	daemonSet, found, err := c.readAddonObject(ctx, kubeProxyPath)
	if !found {
		return nil, err
	}
	config, _, err := c.readAddonObject(ctx, kubeProxyConfigPath)
	proxy := &kubeadm.Proxy{Edited: isEdited(daemonSet.Metadata) || isEdited(config.Metadata)}
	containers := daemonSet.Spec.Template.Spec.Containers
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == string(kubeadm.KubeProxy) }); i >= 0 {
		proxy.Image, proxy.Env = manifest.Image(containers[i].Image), containers[i].Env
	}
	return proxy, err
}

func (c *Client) readAddonObject(ctx context.Context, path string) (object addonObject, found bool, err error) {
	err = c.do(ctx, func(ctx context.Context, s *server) error {
		data, err := s.request(http.MethodGet, path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, &object)
	})
	if apierrors.IsNotFound(err) {
		return object, false, nil
	}
	return object, err == nil, err
}

// isEdited is false only if the API server has recorded kubeadm as the author of every field. It leaves out the status and
// the number of replicas, which are set through subresources and which kubeadm keeps.
func isEdited(object metav1.ObjectMeta) bool {
	return len(object.ManagedFields) == 0 || slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && entry.Manager != "kubeadm"
	})
}

// upgradeKubeProxy changes the tag of kube-proxy's image if kubeadm has not. Like kubeadm, it leaves that to the last
// node, since kube-proxy may not be newer than any API server.
func (c *Client) upgradeKubeProxy(ctx context.Context, version manifest.Version) error {
	proxy, err := c.readKubeProxy(ctx)
	if err != nil || proxy == nil || !proxy.HasVersionTag() || proxy.Image.Version().Compare(version) >= 0 {
		return err
	}
	inv, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(inv.Of(manifest.APIServer), func(i Instance) bool { return i.Version.Compare(version) != 0 }) {
		return nil
	}
	version.Suffix = "" // the suffix of the API server's image need not be that of kube-proxy's
	patch := fmt.Appendf(nil, `{"spec": {"template": {"spec": {"containers": [{"name": %q, "image": %q}]}}}}`,
		kubeadm.KubeProxy, proxy.Image.WithVersion(version))
	return c.patch(ctx, kubeProxyPath, types.StrategicMergePatchType, patch)
}
