package kubeadm

import (
	"context"
	"os"

	"kubestep/manifest"
)

// FinishOptions describes the part of an upgrade that kubeadm runs on one node.
type FinishOptions struct {
	Version manifest.Version
	// Apply selects "upgrade apply", which one node runs for the whole cluster.
	// The others run "upgrade node", which reads the version from kubeadm-config.
	Apply bool
	// ClusterInfoIsPrivate says that the RoleBinding which lets anonymous users read cluster-info has been removed.
	ClusterInfoIsPrivate bool
	// Kubeconfig and Patches are kubeadm's flags of those names; either may be empty.
	Kubeconfig, Patches string
	// HandSet are the values that kubeadm is to keep in the kubelet's configuration.
	HandSet KubeletConfig
}

// FinishCommand returns the arguments that Finish runs, program first.
func (b Binary) FinishCommand(o FinishOptions) []string {
	argv := []string{b.Path, "upgrade", "node"}
	if o.Apply {
		argv = []string{b.Path, "upgrade", "apply", FormatVersion(o.Version), "--yes"}
	}
	// Preflight pulls every image and runs a Job, so it needs a registry and a schedulable node. Manifests and certificates
	// are written by the control-plane phase alone. The add-on phase would replace every hand edit.
	skip := "preflight,control-plane,addon"
	if o.Apply && o.ClusterInfoIsPrivate {
		skip += ",bootstrap-token"
	}
	argv = append(argv, "--skip-phases="+skip, "--certificate-renewal=false", "--etcd-upgrade=false")
	if o.Kubeconfig != "" {
		argv = append(argv, "--kubeconfig="+o.Kubeconfig)
	}
	if o.Patches != "" {
		argv = append(argv, "--patches="+o.Patches)
	}
	return argv
}

// Finish runs kubeadm to upgrade the kubelet's configuration and the RBAC rules, and returns its output. It is idempotent.
func (b Binary) Finish(ctx context.Context, o FinishOptions) (output string, err error) {
	if _, err := PickForFinish([]Binary{b}, o.Version); err != nil {
		return "", err
	}
	// A patch that kubestep wrote earlier would put back a value that has been edited again since.
	patches, err := OperatorsPatches(o.Patches)
	if err != nil {
		return "", err
	}
	// With this patch, kubeadm never writes a file without the node's own values, whenever it is interrupted.
	// It applies patches in the order of their names, and "#" comes before any usual suffix.
	patches = append(patches, Patch{Name: patchTarget + "#hand-set+merge.json", Data: o.HandSet.encode()})
	err = WithPatches(patches, func(dir string) (err error) {
		o.Patches = dir
		// When kubeadm points kubelet.conf at the local API server, it restarts the kubelet. That would start a new kubelet
		// that has been installed, with no drain and no check of etcd's quorum. This variable makes systemctl do nothing.
		output, err = run(ctx, b.FinishCommand(o), append(os.Environ(), "SYSTEMD_OFFLINE=1"))
		return err
	})
	return output, err
}
