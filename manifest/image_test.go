package manifest_test

import (
	"strings"
	"testing"

	"kubestep/manifest"
)

func TestWithVersion(t *testing.T) {
	digest := manifest.Image("@sha256:" + strings.Repeat("a", 64))
	for _, c := range []struct {
		image   manifest.Image
		version string
		want    manifest.Image
	}{
		{"mirror.example:5000/k8s/kube-apiserver:v1.34.0", "1.34.3", "mirror.example:5000/k8s/kube-apiserver:v1.34.3"},
		{"a/b:v1.34.0_vendor.1", "v1.34.3", "a/b:v1.34.3_vendor.1"},
		{"a/b:v1.34.0_vendor.1", "1.34.3+vendor.2", "a/b:v1.34.3_vendor.2"},
		{"a/b:v1.34.0-rc.1", "1.34.0", "a/b:v1.34.0"},
		{"a/etcd:3.5.21-1", "3.5.32", "a/etcd:3.5.32-0"},
		{"a/etcd:3.5.21-1", "3.5.21", "a/etcd:3.5.21-1"},
		{"a/b:v1.34.0" + digest, "1.34.0", "a/b:v1.34.0" + digest},
		{"a/b:v1.34.0" + digest, "1.34.3", "a/b:v1.34.3"},
	} {
		version, err := manifest.ParseVersion(c.version)
		if got := c.image.WithVersion(version); err != nil || got != c.want {
			t.Errorf("%s at %s: got %s, %v", c.image, c.version, got, err)
		}
	}
}

func TestWithRepository(t *testing.T) {
	for _, image := range []manifest.Image{"etcd:3.6.5-0", "host:5000/a/b/etcd:3.6.5-0"} {
		if got := image.WithRepository("mirror.example/"); got != "mirror.example/etcd:3.6.5-0" {
			t.Errorf("%s: got %s", image, got)
		}
	}
}

func TestTagsThatAreNoVersion(t *testing.T) {
	for _, image := range []manifest.Image{"host:5000/a", "a:latest", "a:v1.34", "a:v1.034.0", "a:v20241202-v0.30.6"} {
		if version := image.Version(); !version.IsZero() {
			t.Errorf("%s has the version %s", image, version)
		}
	}
}
