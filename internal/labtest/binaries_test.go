package labtest

import (
	"os"
	"path/filepath"
	"testing"
)

type outcome struct{ failed, skipped bool }

func (*outcome) Helper()                 {}
func (o *outcome) Fatalf(string, ...any) { o.failed = true }
func (o *outcome) Skipf(string, ...any)  { o.skipped = true }

func TestResolve(t *testing.T) {
	releases := []string{"1.3.1", "1.34.0", "1.34.3"}
	for version, want := range map[string]string{"1.34": "1.34.3", "v1.34.0": "1.34.0", "1.3": "1.3.1", "1.35": ""} {
		var o outcome
		if got := resolve(&o, "Kubernetes", releases, version); got != want || o.failed != (want == "") {
			t.Errorf("resolve(%q) = %q, failed %t; want %q", version, got, o.failed, want)
		}
	}
}

func TestAbsentBinarySkipsExceptInCI(t *testing.T) {
	t.Setenv("LAB_HOME", t.TempDir())
	for ci, want := range map[string]outcome{"": {skipped: true}, "true": {failed: true}} {
		t.Setenv("CI", ci)
		var got outcome
		Kube(&got, KubeVersions()[0], "kubeadm")
		if got != want {
			t.Errorf("CI=%q: got %+v, want %+v", ci, got, want)
		}
	}
}

func TestPresentBinary(t *testing.T) {
	t.Setenv("LAB_HOME", t.TempDir())
	version := EtcdVersions()[0]
	want := filepath.Join(Home(), "etcd", version, "etcd")
	if err := os.MkdirAll(filepath.Dir(want), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(want, nil, 0o755); err != nil {
		t.Fatal(err)
	}
	var o outcome
	if got := Etcd(&o, version); got != want || o != (outcome{}) {
		t.Errorf("got %q, %+v; want %q", got, o, want)
	}
}
