// Package labtest finds, for tests, the real Kubernetes and etcd programs that
// `scripts/lab/lab binaries` keeps under $LAB_HOME.
package labtest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// T is the part of testing.TB that the lab needs, so that the benchmark, which is no test, can use it too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Home is the directory that holds the lab.
func Home() string { return cmp.Or(os.Getenv("LAB_HOME"), "/var/tmp/kubeadm-lab") }

// Kube is the path of a Kubernetes program such as "kube-apiserver" or "kubeadm". See KubeVersion for version.
func Kube(t T, version, program string) string {
	t.Helper()
	return binary(t, "kube", KubeVersion(t, version), "bin", program)
}

// Etcd is the path of an etcd server. See EtcdVersion for version.
func Etcd(t T, version string) string {
	t.Helper()
	return binary(t, "etcd", EtcdVersion(t, version), "etcd")
}

// Unavailable skips the test and says why. In CI, where a skip would hide a test, it fails instead.
func Unavailable(t T, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("the lab is required in CI: %s", reason)
		return
	}
	t.Skipf("SKIPPED, the lab is not available: %s", reason)
}

func binary(t T, elements ...string) string {
	t.Helper()
	path := filepath.Join(Home(), filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		Unavailable(t, fmt.Sprintf("%v; run `scripts/lab/lab binaries`", err))
	}
	return path
}
