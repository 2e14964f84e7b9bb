//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// All but the first case lint an edited copy, so the node's own pods are never disturbed.
func lintOnANode(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	// The catalog takes this for a 1.37, which has no --concurrent-service-syncs; the binary has.
	cluster.Image("vendor.example/kube-controller-manager:v1.37.0", "kube-controller-manager:v1.34.3")
	cluster.Image("registry.k8s.io/kube-apiserver:v1.45.0", "kube-apiserver:v1.34.3")
	cluster.Image("registry.k8s.io/kube-scheduler:v1.34.9", lab.Crash)
	before := node.Running("kube-apiserver")

	t.Run("kubeadm's manifests", func(t *testing.T) {
		expectLint(t, node.With(t), nil)
		expectLint(t, node.With(t), []string{"--to", "1.34.3", "--etcd", "3.6.12"})
	})

	const flag = "    - --"
	for _, c := range []struct {
		name, component, image, add string
		want                        []string
	}{
		{"a vendor's flag", "kube-controller-manager", "vendor.example/kube-controller-manager:v1.37.0", "concurrent-service-syncs=2", []string{"info flag-removed"}},
		{"a gate, beyond the catalog", "kube-apiserver", "registry.k8s.io/kube-apiserver:v1.45.0", "feature-gates=Gone=true", []string{"info version-not-covered", "error image-rejects"}},
		{"a plugin, beyond the catalog", "kube-apiserver", "registry.k8s.io/kube-apiserver:v1.45.0", "disable-admission-plugins=Gone", []string{"info version-not-covered", "error image-rejects"}},
		{"what only the binary knows", "etcd", "", "log-outputs=default,stderr", []string{"error image-rejects"}},
		{"what both know", "kube-controller-manager", "", "no-such-flag=1", []string{"error flag-unknown"}},
		{"a missing file", "kube-apiserver", "", "token-auth-file=/etc/kubernetes/pki/tokens", []string{"error path-missing"}},
		{"an image that crashes", "kube-scheduler", "registry.k8s.io/kube-scheduler:v1.34.9", "v=2", []string{"error image-rejects"}},
		{"an absent image", "kube-scheduler", "registry.k8s.io/kube-scheduler:v1.34.8", "v=2", []string{"info image-not-asked"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			node := node.With(t)
			text := strings.Replace(node.ReadFile(lab.Manifest(c.component)), flag, flag+c.add+"\n"+flag, 1)
			if c.image != "" {
				text = strings.Replace(text, "registry.k8s.io/"+c.component+":v1.34.0", c.image, 1)
			}
			node.WriteFile("/root/copy.yaml", text)
			line := 1 + strings.Count(text[:strings.Index(text, flag)], "\n")
			for _, f := range expectLint(t, node, []string{"/root/copy.yaml"}, c.want...) {
				if f.Severity == "error" && f.Line != line && !strings.Contains(f.Message, lab.CrashMessage) {
					t.Errorf("%+v: want line %d", f, line)
				}
			}
		})
	}

	t.Run("fix refuses a live file", func(t *testing.T) {
		result := node.With(t).Kubestep("lint", "--fix", "--manifests-dir", "/root/elsewhere", lab.Manifest("etcd"))
		if result.Code != exitUsage || !strings.Contains(result.Stderr, "that the kubelet reads") {
			t.Errorf("%v", result)
		}
	})

	wantNoRehearsalLeft(node)
	if after := node.Running("kube-apiserver"); after != before {
		t.Errorf("the API server was disturbed: %+v, then %+v", before, after)
	}
}

// expectLint compares the findings with "severity rule" pairs.
func expectLint(t *testing.T, node *lab.Node, args []string, want ...string) []finding {
	t.Helper()
	result := node.Kubestep(append([]string{"lint", "-o", "json"}, args...)...)
	var out struct{ Findings []finding }
	if err := json.Unmarshal([]byte(result.Stdout), &out); err != nil {
		t.Fatalf("%v: %v", err, result)
	}
	var got []string
	for _, f := range out.Findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Rule))
	}
	hasError := slices.ContainsFunc(out.Findings, func(f finding) bool { return f.Severity == "error" })
	if !slices.Equal(got, want) || (result.Code == exitRefused) != hasError {
		t.Errorf("got %q, want %q: %v", got, want, result)
	}
	return out.Findings
}
