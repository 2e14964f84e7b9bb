package etcd

import (
	"errors"
	"fmt"
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// NextVersion picks the local member's next version on the way to the etcd minor that kubeadm pairs with a Kubernetes
// version. It returns the zero Version if the member should stay as it is, for example until the others catch up. Call
// it again on cluster.After(next) for the following step.
func NextVersion(kubernetes manifest.Version, cluster Cluster) (manifest.Version, error) {
	local, _ := cluster.Local()
	current := local.Version
	if current.IsZero() {
		return manifest.Version{},
			errors.New("the local etcd member does not say which version it runs; name one with --etcd")
	}
	minor := series(current)
	if kubeadmDefault(kubernetes).MinorsAfter(current) > 0 && readyForNextMinor(cluster, minor) {
		minor = shift(current, 1)
	}
	// If another member already runs a newer patch, use that, so that all members end on one release.
	next := Preferred(minor)
	for _, m := range cluster.others() {
		if m.Version.MinorsAfter(minor) == 0 && m.Version.Suffix == "" {
			next = newer(next, m.Version)
		}
	}
	if next.Compare(current) <= 0 {
		return manifest.Version{}, nil
	}
	next.Suffix = imageRevision
	return next, nil
}

// readyForNextMinor reports whether every member runs the advised patch. Once some member is on the next minor, the
// minimum patch is enough.
func readyForNextMinor(cluster Cluster, minor manifest.Version) bool {
	facts := minors[minor.Series()]
	need := facts.advised
	if slices.ContainsFunc(cluster.Members, func(m Member) bool { return m.Version.MinorsAfter(minor) > 0 }) {
		need = facts.minimum
	}
	tooOld := func(m Member) bool { return m.Version.Compare(need) < 0 }
	return !need.IsZero() && !slices.ContainsFunc(cluster.Members, tooOld)
}

// Behind returns a finding if etcd is older than the one that kubeadm installs with a Kubernetes version.
func Behind(kubernetes, current manifest.Version) []lint.Finding {
	usual := kubeadmDefault(kubernetes)
	if current.IsZero() || current.Compare(usual) >= 0 {
		return nil
	}
	severity := lint.Info
	if usual.MinorsAfter(current) > 0 {
		severity = lint.Warning
	}
	return []lint.Finding{finding(ruleBehind, severity,
		fmt.Sprintf("etcd %s is older than %s, which kubeadm pairs with Kubernetes %s",
			current, usual, kubernetes.Series()),
		"add --etcd auto to upgrade it too")}
}
