package labtest

import (
	_ "embed"
	"slices"
	"strings"
)

//go:embed versions.env
var versionsFile string

// KubeVersions lists the lab's Kubernetes releases, oldest first, without a "v".
func KubeVersions() []string { return listed("KUBE_VERSIONS") }

// EtcdVersions lists the lab's etcd releases, oldest first, without a "v".
func EtcdVersions() []string { return listed("ETCD_VERSIONS") }

// KubeVersion is the lab's release for an exact version, or its newest for a minor such as "1.34".
func KubeVersion(t T, version string) string {
	t.Helper()
	return resolve(t, "Kubernetes", KubeVersions(), version)
}

// EtcdVersion is the lab's release for an exact version, or its newest for a minor such as "3.6".
func EtcdVersion(t T, version string) string {
	t.Helper()
	return resolve(t, "etcd", EtcdVersions(), version)
}

func listed(name string) []string {
	for line := range strings.Lines(versionsFile) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.Fields(strings.Trim(value, "\"\r\n"))
		}
	}
	return nil
}

func resolve(t T, product string, releases []string, version string) string {
	t.Helper()
	version = strings.TrimPrefix(version, "v")
	for _, release := range slices.Backward(releases) {
		if release == version || strings.HasPrefix(release, version+".") {
			return release
		}
	}
	t.Fatalf("the lab has no %s %s, only %v: see internal/labtest/versions.env", product, version, releases)
	return ""
}
