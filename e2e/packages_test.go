//go:build e2e

package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// Both tests build the last commit, not the working tree: a file left out of Git is what they are there to catch.

func TestGoInstallOutlivesItsClone(t *testing.T) {
	clone, bin := freshClone(t), t.TempDir()
	commit := lab.MustOnHost(t, clone, "git", "rev-parse", "HEAD")
	lab.MustOnHost(t, clone, "env", "GOBIN="+bin, "go", "install", "-buildvcs=auto", "./cmd/kubestep") // as in the README
	if err := os.Rename(filepath.Join(clone, "testdata", "manifests", "kubeadm-1.33"), filepath.Join(bin, "manifests")); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	var version struct {
		Commit     string
		Kubernetes []string
	}
	if err := json.Unmarshal([]byte(lab.MustOnHost(t, bin, "./kubestep", "version", "-o", "json")), &version); err != nil {
		t.Fatal(err)
	}
	if version.Commit != commit || !slices.Contains(version.Kubernetes, "1.34.3") {
		t.Errorf("got %+v, want commit %s and a catalog with 1.34.3", version, commit)
	}
	plan := lab.MustOnHost(t, bin, "./kubestep", "plan", "--offline", "--manifests-dir", "manifests", "--to", "1.34.3", "-o", "diff")
	if !strings.Contains(plan, "+    image: registry.k8s.io/kube-apiserver:v1.34.3") {
		t.Errorf("the plan lacks the new API server:\n%s", plan)
	}
}

func TestDebUpgradesANode(t *testing.T) {
	lab.RequireHost(t)
	lab.RequireTools(t, "goreleaser", "ansible-galaxy")
	clone := freshClone(t)
	lab.MustOnHost(t, clone, "make", "dist", "DIST_AMD64_ONLY=1")
	dist := filepath.Join(clone, "dist")
	checked := lab.MustOnHost(t, dist, "shasum", "-a", "256", "-c", "checksums.txt")
	for _, artifact := range []string{"_amd64.deb: OK", ".x86_64.rpm: OK", "_linux_amd64.tar.gz: OK", "kubestep-control_plane-"} {
		if !strings.Contains(checked, artifact) {
			t.Errorf("the checksums lack %q:\n%s", artifact, checked)
		}
	}

	node := lab.Boot(t, oneNode).Nodes[0]
	lab.MustOnHost(t, dist, "sh", "-c", `cp ./*.deb "$0"`, lab.Share())
	node.MustSh(`dpkg --install /share/*.deb
		zgrep -q component /usr/share/man/man1/kubestep-upgrade.1.gz
		source /usr/share/bash-completion/completions/kubestep
		complete -p kubestep`)
	if got := node.Sh("ldd /usr/bin/kubestep 2>&1"); !strings.Contains(got.Stdout, "not a dynamic executable") {
		t.Errorf("want a static binary: %v", got)
	}
	followRunbook(t, node) // the package's is the only kubestep here

	node.MustSh("dpkg --purge kubestep; test ! -e /usr/bin/kubestep")
	if node.MustSh("ls /var/lib/kubestep") == "" {
		t.Error("removing the package took the history and the old manifests with it")
	}
}

func freshClone(t *testing.T) string {
	t.Helper()
	clone := filepath.Join(t.TempDir(), "clone")
	lab.MustOnHost(t, lab.Repository(t), "git", "clone", "--quiet", ".", clone)
	return clone
}
