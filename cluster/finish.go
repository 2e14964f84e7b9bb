package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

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
	err = c.annotate(ctx, node, map[string]string{finishedAnnotation: o.Version.String(), patchesAnnotation: o.Patches})
	if err != nil {
		return output, fmt.Errorf("recording on the node that kubeadm finished: %w", err)
	}
	return output, nil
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
