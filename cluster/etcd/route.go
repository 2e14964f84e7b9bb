package etcd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// A Route lists the releases that a cluster goes through, in order. Every member reaches one before any goes on to the
// next. It is empty if the cluster can stay as it is.
type Route []manifest.Version

// Images says which releases can be had.
type Images struct {
	// Nodes counts the control-plane nodes that have a release's image.
	Nodes func(manifest.Version) int
	// Unavailable are the releases whose images could not be pulled.
	Unavailable Releases
}

// Releases is a set of releases.
type Releases []manifest.Version

// Has ignores the suffix of an image's tag.
func (r Releases) Has(version manifest.Version) bool {
	return slices.ContainsFunc(r, func(v manifest.Version) bool { return v.Compare(version) == 0 })
}

// PlanRoute finds the way to the etcd minor that kubeadm pairs with a Kubernetes version, for every member.
func PlanRoute(kubernetes manifest.Version, cluster Cluster, images Images) (Route, error) {
	if local, _ := cluster.Local(); local.Version.IsZero() {
		return nil, errors.New("the local etcd member does not say which version it runs")
	}
	var versions []manifest.Version
	for _, m := range cluster.Members {
		if !m.Version.IsZero() {
			versions = append(versions, release(m.Version.Major, m.Version.Minor, m.Version.Patch))
		}
	}
	slices.SortFunc(versions, manifest.Version.Compare)
	usual, newest := kubeadmDefault(kubernetes), versions[len(versions)-1]
	last := series(newer(usual, newest))

	var route Route
	for oldest, minor := versions[0], series(versions[0]); minor.Compare(last) <= 0; minor = minor.AddMinors(1) {
		var running manifest.Version // the newest release of this minor that a member runs
		for _, version := range versions {
			if version.MinorsAfter(minor) == 0 {
				running = version
			}
		}
		need := newer(minor, minors[minor.Series()].advised)
		switch {
		case minor == last && usual.MinorsAfter(minor) == 0:
			need = newer(usual, running) // all members end on one release
		case minor == last:
			need = running
		case newest.MinorsAfter(minor) > 0:
			need = newer(minor, minors[minor.Series()].minimum) // the next minor has been begun with less than is advised
		}
		if oldest.Compare(need) >= 0 {
			continue
		}
		if oldest = running; running.Compare(need) < 0 {
			oldest = images.pick(need)
		}
		route = append(route, oldest)
	}
	return route, nil
}

// pick returns a release of need's minor that is no older than need. The image that the most nodes have comes first,
// so that every node makes the same choice. If none can be had, it returns the preferred release, for the refusal.
func (images Images) pick(need manifest.Version) manifest.Version {
	const (
		patchesToLookFor = 60 // no minor of etcd has had so many
		patchesToPull    = 4  // registry.k8s.io has never lacked more than three in a row
	)
	var best manifest.Version
	most := 1
	for patch := range patchesToLookFor {
		version := release(need.Major, need.Minor, need.Patch+patch)
		if nodes := images.Nodes(version); nodes >= most && !images.Unavailable.Has(version) {
			best, most = version, nodes
		}
	}
	if !best.IsZero() {
		return best
	}
	preferred := newer(need, Preferred(need))
	for patch := range patchesToPull {
		if version := release(need.Major, need.Minor, preferred.Patch+patch); !images.Unavailable.Has(version) {
			return version
		}
	}
	if !images.Unavailable.Has(need) {
		return need
	}
	return preferred
}

// Split returns the releases that the local member can go through now, and those for which it must wait for others.
func (r Route) Split(cluster Cluster) (now, later Route) {
	local, _ := cluster.Local()
	later = slices.DeleteFunc(slices.Clone(r), func(v manifest.Version) bool { return v.Compare(local.Version) <= 0 })
	for len(later) > 0 {
		next := later[0]
		waitsFor := func(m Member) bool {
			isDue := func(v manifest.Version) bool { return v.Compare(next) < 0 && m.Version.Compare(v) < 0 }
			return slices.ContainsFunc(r, isDue) || m.Version.IsZero() && next.MinorsAfter(local.Version) > 0
		}
		if slices.ContainsFunc(cluster.others(), waitsFor) {
			break
		}
		now, later = append(now, next), later[1:]
	}
	return now, later
}

func (r Route) String() string {
	var names []string
	for _, version := range r {
		names = append(names, version.String())
	}
	return strings.Join(names, ", then ")
}

// NewerThanKubeadms reports whether a member that kubeadm adds with its own choice of etcd would be too old to join.
func NewerThanKubeadms(kubernetes, current manifest.Version) bool {
	return current.MinorsAfter(kubeadmDefault(kubernetes)) > 0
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
