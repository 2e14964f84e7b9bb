package kubelet

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestPullsAgain(t *testing.T) {
	const listed = "imagePullCredentialsVerificationPolicy: NeverVerifyAllowlistedImages\npreloadedImagesVerificationAllowlist: "
	for config, want := range map[string]bool{
		"maxPods: 1": false,
		"imagePullCredentialsVerificationPolicy: NeverVerifyPreloadedImages": false,
		"imagePullCredentialsVerificationPolicy: AlwaysVerify":               true,
		listed + "[example.test:5000/k8s/etcd]":                              false,
		listed + "[other, example.test:5000/*]":                              false,
		listed + "[example.test:5000/k8s, example.test:5000/k/*]":            true,
	} {
		var s settings
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := errors.Join(os.WriteFile(path, []byte(config), 0o600), s.merge(path)); err != nil {
			t.Fatal(err)
		}
		if got := s.PullsAgain("example.test:5000/k8s/etcd:3.6.5-0"); got != want {
			t.Errorf("%s: got %t", config, got)
		}
	}
}
