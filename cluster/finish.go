package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
)

// The annotations that kubestep keeps on a Node.
const (
	// finishedAnnotation holds the version for which Finish last ran there.
	finishedAnnotation = "kubestep/finished"
	// patchesAnnotation holds the node's directory for kubeadm's --patches, which kubeadm itself records nowhere.
	patchesAnnotation = "kubestep/patches"
	// patchedAnnotation holds the kubeadm.EditsChecksum of each manifest whose edits those patches keep.
	patchedAnnotation = "kubestep/patched"
)

const clusterInfoBindingPath = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/rolebindings/kubeadm:bootstrap-signer-clusterinfo"

// FinishOptions works out how kubeadm is to finish the upgrade to a version on a control-plane
// node. It changes nothing. The caller may add Kubeconfig and Patches.
func (c *Client) FinishOptions(
	ctx context.Context, inv *Inventory, version manifest.Version,
) (kubeadm.FinishOptions, error) {
	applied := slices.ContainsFunc(inv.ControlPlane(), func(n Node) bool { return n.Finished.Compare(version) == 0 })
	recorded := inv.Config != nil && inv.Config.Version().Compare(version) == 0
	isPublic, err := c.exists(ctx, clusterInfoBindingPath)
	return kubeadm.FinishOptions{Version: version, Apply: !applied || !recorded, ClusterInfoIsPrivate: !isPublic}, err
}

// Finish runs kubeadm's remaining phases on this node, records that on its Node object, and returns kubeadm's output.
// It is idempotent.
func (c *Client) Finish(
	ctx context.Context, node string, binary kubeadm.Binary, o kubeadm.FinishOptions,
) (output string, err error) {
	if output, err = binary.Finish(ctx, o); err != nil {
		return output, err
	}
	if o.Apply && o.ClusterInfoIsPrivate {
		if err := c.allowKubeletAccess(ctx); err != nil {
			return output, fmt.Errorf("creating the ClusterRoleBinding %s: %w", kubeletClientBinding, err)
		}
	}
	err = c.annotate(ctx, node, map[string]string{finishedAnnotation: o.Version.String(), patchesAnnotation: o.Patches})
	if err != nil {
		return output, fmt.Errorf("recording on the node that kubeadm finished: %w", err)
	}
	return output, nil
}

const kubeletClientBinding = "kubeadm:apiserver-kubelet-client"

// allowKubeletAccess creates a binding that the skipped bootstrap-token phase of a recent kubeadm would. Without it, `kubectl logs`
// fails through an API server whose certificate that kubeadm has made. An older certificate has these rights already.
func (c *Client) allowKubeletAccess(ctx context.Context) error {
	err := c.send(ctx, http.MethodPost, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: kubeletClientBinding},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "system:kubelet-api-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "kube-apiserver-kubelet-client"}},
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// RecordPatches remembers a node's directory of patches, and the manifests whose hand edits it keeps.
func (c *Client) RecordPatches(ctx context.Context, node, dir string, checksums []string) error {
	return c.annotate(ctx, node, map[string]string{patchesAnnotation: dir, patchedAnnotation: strings.Join(checksums, " ")})
}

// annotate removes the annotations whose value is empty.
func (c *Client) annotate(ctx context.Context, node string, annotations map[string]string) error {
	values := map[string]*string{}
	for name, value := range annotations {
		if values[name] = nil; value != "" {
			values[name] = &value
		}
	}
	encoded, err := json.Marshal(values)
	if err != nil {
		return err
	}
	return c.patch(ctx, nodesPath+"/"+node, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": %s}}`, encoded))
}
