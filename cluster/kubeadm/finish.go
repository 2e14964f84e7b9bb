package kubeadm

import (
	"context"
	"fmt"
	"os"
	"strings"

	"kubestep/manifest"
)

// Addon is one of the add-ons that kubeadm manages, by the name of its phase.
type Addon string

// kubeadm's add-ons.
const (
	CoreDNS   Addon = "coredns"
	KubeProxy Addon = "kube-proxy"
)

// FinishOptions describes the part of an upgrade that kubeadm runs on one node.
type FinishOptions struct {
	Version manifest.Version
	// Apply selects "upgrade apply", which one node runs for the whole cluster.
	// The others run "upgrade node", which reads the version from kubeadm-config.
	Apply bool
	// HasCoreDNS is false, and Proxy is nil, for an add-on that the cluster does not have and kubeadm must not install.
	HasCoreDNS bool
	Proxy      *Proxy
	// CoreDNSIsEdited says that something other than kubeadm has changed its Deployment, which kubeadm would replace.
	CoreDNSIsEdited bool
	// ClusterInfoIsPrivate says that the RoleBinding which lets anonymous users read cluster-info has been removed.
	ClusterInfoIsPrivate bool
	// Kubeconfig and Patches are kubeadm's flags of those names; either may be empty.
	Kubeconfig, Patches string
	// HandSet are the values that kubeadm is to keep in the kubelet's configuration.
	HandSet KubeletConfig
}

// Notes say what is kept from kubeadm, and why.
func (o FinishOptions) Notes() (notes []string) {
	if o.Proxy != nil && o.Proxy.Edited {
		const edited = "kube-proxy's DaemonSet or ConfigMap has been edited, so kubeadm does not replace them; "
		if o.Proxy.HasVersionTag() {
			notes = append(notes, edited+"the last node changes only the image's tag")
		} else {
			notes = append(notes, edited+"its image has a digest or no version, so change it with `kubectl -n kube-system set image`")
		}
	}
	if o.CoreDNSIsEdited {
		notes = append(notes, "CoreDNS is not upgraded, because its Deployment has been edited and kubeadm would replace it; "+
			"upgrade it in the way that it was edited, to the image that `kubeadm config images list` names")
	}
	if o.ClusterInfoIsPrivate {
		notes = append(notes, "kubeadm's bootstrap-token phase is skipped, because it would let anonymous users read cluster-info again")
	}
	return notes
}

// FinishCommand returns the arguments that Finish runs, program first.
func (b Binary) FinishCommand(o FinishOptions) []string {
	argv := []string{b.Path, "upgrade", "node"}
	if o.Apply {
		argv = []string{b.Path, "upgrade", "apply", FormatVersion(o.Version), "--yes"}
	}
	// Preflight pulls every image and runs a Job, so it needs a registry and a schedulable node.
	// Manifests and certificates are written by the control-plane phase alone.
	skip := []string{"preflight", "control-plane"}
	if !o.HasCoreDNS || o.CoreDNSIsEdited {
		skip = append(skip, "addon/"+string(CoreDNS))
	}
	if o.Proxy == nil || o.Proxy.Edited {
		skip = append(skip, "addon/"+string(KubeProxy))
	}
	if o.Apply && o.ClusterInfoIsPrivate {
		skip = append(skip, "bootstrap-token")
	}
	argv = append(argv, "--skip-phases="+strings.Join(skip, ","), "--certificate-renewal=false", "--etcd-upgrade=false")
	if o.Kubeconfig != "" {
		argv = append(argv, "--kubeconfig="+o.Kubeconfig)
	}
	if o.Patches != "" {
		argv = append(argv, "--patches="+o.Patches)
	}
	return argv
}

// Finish runs kubeadm to upgrade the add-ons, the kubelet's configuration and the RBAC rules, and returns its output.
// It is idempotent. The error is an *UnusableError or a *CommandError.
func (b Binary) Finish(ctx context.Context, o FinishOptions) (output string, err error) {
	if _, err := PickForFinish([]Binary{b}, o.Version); err != nil {
		return "", err
	}
	if len(o.HandSet) > 0 {
		if o.Patches, err = writePatches(o.HandSet, o.Patches); o.Patches != "" {
			defer func(dir string) { _ = os.RemoveAll(dir) }(o.Patches)
		}
		if err != nil {
			return "", fmt.Errorf("the kubelet's own settings could not be given to kubeadm: %w", err)
		}
	}
	return run(ctx, b.FinishCommand(o), environmentFor(o.Proxy, os.Environ()))
}
