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
	// Absent lists add-ons that the cluster does not have, and that kubeadm must not install.
	Absent []Addon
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
	// Preflight pulls every image and runs a Job, so it needs a registry and a schedulable node.
	// Manifests and certificates are written by the control-plane phase alone.
	skip := []string{"preflight", "control-plane"}
	for _, addon := range o.Absent {
		skip = append(skip, "addon/"+string(addon))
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
	return run(ctx, b.FinishCommand(o))
}
