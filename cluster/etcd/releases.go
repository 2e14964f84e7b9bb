package etcd

import "kubestep/manifest"

// minorFacts holds upstream's upgrade requirements for one etcd minor.
type minorFacts struct {
	// preferred is the release that PlanRoute picks if no node has a fitting image. registry.k8s.io must have it.
	preferred manifest.Version
	// minimum is the patch that every member needs before any moves to the next
	// minor, and advised the one that the upgrade guide asks for. Both are zero
	// until that guide exists.
	minimum, advised manifest.Version
}

var minors = map[string]minorFacts{
	"3.4": {preferred: release(3, 4, 13), minimum: release(3, 4, 0), advised: release(3, 4, 0)},
	"3.5": {preferred: release(3, 5, 32), minimum: release(3, 5, 26), advised: release(3, 5, 32)},
	"3.6": {preferred: release(3, 6, 11), minimum: release(3, 6, 11), advised: release(3, 6, 11)},
	"3.7": {preferred: release(3, 7, 1)},
}

// kubeadmDefaults lists the etcd that kubeadm installs from each Kubernetes minor on, oldest first.
var kubeadmDefaults = []struct{ kubernetes, etcd manifest.Version }{
	{release(1, 22, 0), release(3, 5, 0)},
	{release(1, 31, 0), release(3, 5, 24)},
	{release(1, 34, 0), release(3, 6, 5)},
	{release(1, 35, 0), release(3, 6, 6)},
	{release(1, 36, 0), release(3, 6, 8)},
	{release(1, 37, 0), release(3, 7, 0)},
}

func kubeadmDefault(kubernetes manifest.Version) manifest.Version {
	var etcd manifest.Version
	for _, row := range kubeadmDefaults {
		if kubernetes.MinorsAfter(row.kubernetes) >= 0 {
			etcd = row.etcd
		}
	}
	return etcd
}

// Preferred returns the release that kubestep picks within a minor, or the zero Version for an unknown minor.
func Preferred(minor manifest.Version) manifest.Version { return minors[minor.Series()].preferred }

func release(major, minor, patch int) manifest.Version {
	return manifest.Version{Major: major, Minor: minor, Patch: patch}
}

func series(v manifest.Version) manifest.Version { return release(v.Major, v.Minor, 0) }

// newer returns the newer of two versions. An unknown version counts as the oldest.
func newer(a, b manifest.Version) manifest.Version {
	if b.Compare(a) > 0 {
		return b
	}
	return a
}
