package cluster

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
)

// finishedAnnotation on a Node holds the version for which Finish last ran there.
const finishedAnnotation = "kubestep/finished"

const (
	coreDNSPath            = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
	clusterInfoBindingPath = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/rolebindings/kubeadm:bootstrap-signer-clusterinfo"
)

// FinishOptions works out how kubeadm is to finish the upgrade to a version on
// a node. It changes nothing. The caller may add Kubeconfig and Patches.
func (c *Client) FinishOptions(
	ctx context.Context, inv *Inventory, version manifest.Version,
) (kubeadm.FinishOptions, error) {
	applied := slices.ContainsFunc(inv.ControlPlane(), func(n Node) bool { return n.Finished.Compare(version) == 0 })
	recorded := inv.Config != nil && inv.Config.Version().Compare(version) == 0
	o := kubeadm.FinishOptions{Version: version, Apply: !applied || !recorded}
	isPublic, err := c.exists(ctx, clusterInfoBindingPath)
	if err != nil {
		return o, err
	}
	o.ClusterInfoIsPrivate = !isPublic
	coreDNS, found, err := c.readAddonObject(ctx, coreDNSPath)
	if err != nil {
		return o, err
	}
	o.HasCoreDNS, o.CoreDNSIsEdited = found, found && isEdited(coreDNS.Metadata)
	o.Proxy, err = c.readKubeProxy(ctx)
	return o, err
}

// Finish runs kubeadm's remaining phases on this node, records that on its Node object, and returns kubeadm's output.
// It is idempotent.
func (c *Client) Finish(
	ctx context.Context, node string, binary kubeadm.Binary, o kubeadm.FinishOptions,
) (output string, err error) {
	err = await(ctx, func(ctx context.Context) error { return c.checkMirrorPods(ctx, node, o.Version) })
	if err != nil {
		return "", fmt.Errorf("kubeadm cannot finish yet: %w", err)
	}
	if output, err = binary.Finish(ctx, o); err != nil {
		return output, err
	}
	if err := c.upgradeKubeProxy(ctx, o.Version); err != nil {
		return output, fmt.Errorf("kubeadm has finished, but kube-proxy's image could not be changed: %w", err)
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, finishedAnnotation, o.Version)
	if err := c.patch(ctx, nodesPath+"/"+node, types.MergePatchType, patch); err != nil {
		return output, fmt.Errorf("recording on the node that kubeadm finished: %w", err)
	}
	return output, nil
}

// checkMirrorPods returns an error until every API server has an up-to-date mirror pod. kubeadm compares the images of
// those pods to decide whether to upgrade the add-ons. With a stale pod it skips the add-ons and succeeds. With a
// missing pod it upgrades them too early.
func (c *Client) checkMirrorPods(ctx context.Context, node string, version manifest.Version) error {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	if inv.index(manifest.APIServer, node) < 0 {
		return fmt.Errorf("%s is not a control-plane node of this cluster", node)
	}
	for _, server := range inv.Of(manifest.APIServer) {
		switch {
		case server.Pod == nil:
			return fmt.Errorf("the API server on %s has no mirror pod", server.Node)
		case server.Node == node && server.Version.Compare(version) != 0:
			return fmt.Errorf("the API server on %s runs %s, not %s", node, server.Version, version)
		case !server.Image.Version().IsZero() && server.Image.Version().Compare(server.Version) != 0:
			return fmt.Errorf("the API server on %s runs %s, but its mirror pod still shows %s",
				server.Node, server.Version, server.Image)
		}
	}
	return nil
}
