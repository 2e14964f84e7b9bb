//go:build e2e

package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

func TestStatus(t *testing.T) {
	node := lab.Start(t, oneNode).Nodes[0]
	// A pattern that starts with ! must not match.
	expect := func(got lab.Result, code int, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			pattern, absent := strings.CutPrefix(pattern, "!")
			if regexp.MustCompile("(?m)"+pattern).MatchString(got.Stdout) == absent {
				t.Errorf("%q should match: %v", pattern, !absent)
			}
		}
		if got.Code != code || t.Failed() {
			t.Fatalf("want exit code %d: %v", code, got)
		}
	}
	const noDrift = `!\[kubeadm-`
	members := []string{
		`^kube-apiserver +cp1 +1\.34\.0 +1\.34-1\.35 +ok$`, `^kube-scheduler +cp1 +1\.34\.0 +1\.33-1\.34 +ok$`,
		`^etcd +cp1 +3\.6\.5\S* +any +ok$`, `^kubelet +cp1 +1\.34\.0 +1\.31-1\.34 +ok$`,
	}

	expect(node.Kubestep("status"), 0, append(members, noDrift, `^kubeadm +\(local\) +1\.34\.0`, `^kubectl +\(local\) +1\.34\.0`,
		`^kube-apiserver +1\.34\.0 +1\.34\.0$`, `^Leader of kube-scheduler: +cp1$`, `^First certificate expiry: +\d{4}-`, `!Still to do`)...)
	// Off the node, real mirror pods stand in for the manifests.
	expect(node.Kubestep("status", "--manifests-dir", "/nowhere"), 0, append(members, noDrift, `!This node`)...)
	expect(node.Sh("kubectl get nodes,pods -A -o json | kubestep status --from -"), 0, members...)

	// With the kubelet stopped, these edits stay on disk alone, as if an upgrade by hand had been abandoned.
	node.Must("systemctl", "stop", "kubelet")
	node.Replace(lab.Manifest("kube-apiserver"), ":v1.34.0", ":v1.34.3")
	node.Replace(lab.Manifest("kube-scheduler"), "    - --leader-elect=true\n", "    - --leader-elect=true\n    - --profiling=false\n")
	expect(node.Kubestep("status"), 3,
		`^kube-apiserver +1\.34\.3 +1\.34\.0$`, `^kube-scheduler +1\.34\.0 +1\.34\.0, but not as on disk$`,
		`an upgrade to 1\.34\.3 is under way or was aborted`, `^ +kubestep upgrade --to 1\.34\.3$`,
		`^kube-scheduler\.yaml:\d+: warning: kubeadm would lose --profiling=false`)

	node.Kill(apiServer)
	node.Eventually(`[[ $(kubestep status) == *" down"* ]]`)
	expect(node.Kubestep("status"), 3, `\[cluster-unreachable\]`, `^kube-apiserver +1\.34\.3 +down$`, `^etcd +cp1 +3\.6\.5 `)
}
