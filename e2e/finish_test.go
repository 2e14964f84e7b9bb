//go:build e2e

package e2e_test

import (
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

func TestFinishKeepsTheKubeletsSettings(t *testing.T) {
	const path = "/var/lib/kubelet/config.yaml"
	node := lab.Start(t, oneNode).Nodes[0]
	before := strings.Replace(node.ReadFile(path), "imageMaximumGCAge: 0s\n", "", 1) + "maxPods: 250\nimageMaximumGCAge: 90m\n"
	node.WriteFile(path, before)
	node.MustSh(`kubectl -n kube-system get configmap kubelet-config -o yaml |
		sed 's/^    kind: KubeletConfiguration/&\n    maxOpenFiles: 123456/' | kubectl replace -f -`)

	change(t, node, exitDone, "finish", "--dry-run", "--reset-kubelet-config").says("-maxPods: 250")
	change(t, node, exitDone, "finish", "--dry-run").says("maxPods", "keep this node's values")
	wantFile(t, node, path, before)

	a := change(t, node, exitDone, "finish").results("finish done")
	node.MustSh("grep -x 'maxPods: 250' " + path + "; grep -x 'maxOpenFiles: 123456' " + path + "; systemctl restart kubelet")
	node.Eventually(`test "$(kubectl get node cp1 -o jsonpath={.status.capacity.pods})" = 250`)
	wantFile(t, node, node.MustSh("find "+runDirectory(a.Run)+" -name config.yaml"), before)
}
