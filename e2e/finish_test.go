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

func TestFinishKeepsWhatKubesprayAndOperatorsChange(t *testing.T) {
	const (
		daemonSet   = "kubectl -n kube-system get daemonset kube-proxy -o yaml"
		coreDNS     = "kubectl -n kube-system get deployment coredns -o yaml"
		rollout     = "kubectl -n kube-system rollout status daemonset kube-proxy --timeout=2m"
		binding     = "rolebinding -n kube-public kubeadm:bootstrap-signer-clusterinfo"
		localServer = "server: https://127.0.0.1:6443"
	)
	cluster := lab.Start(t, olderNode)
	node := cluster.Nodes[0]
	cluster.StartProxy()
	upgrade := func(version string) string {
		change(t, node, exitDone, "upgrade", "--to="+version, unrehearsed, withoutStandIn)
		return "--kubeadm=/opt/kube/" + version + "/bin/kubeadm"
	}

	node.MustSh("FTP_PROXY=http://user:password@proxy.invalid kubestep finish --yes --settle=0s " + upgrade("1.34.0"))
	node.MustSh(coreDNS + " | grep coredns:v1.12.1")
	node.MustSh(rollout + "; kubectl get " + binding)
	if text := node.MustSh(daemonSet); !strings.Contains(text, "kube-proxy:v1.34.0") || strings.Contains(text, "password") {
		t.Errorf("kube-proxy has the old image, or the operator's proxy:\n%s", text)
	}
	node.MustSh("! " + daemonSet + " --show-managed-fields | grep 'manager: kubestep' || exit 1")

	node.MustSh(`kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's|server: .*|` + localServer + `|' | kubectl replace -f -
		kubectl -n kube-system set resources daemonset kube-proxy --requests=memory=33Mi
		kubectl -n kube-system set resources deployment coredns --limits=memory=333Mi
		kubectl delete ` + binding)
	change(t, node, exitDone, "finish", upgrade("1.34.3")).says("only the image's tag", "CoreDNS is not upgraded", "bootstrap-token")
	node.MustSh(coreDNS + " | grep 333Mi")
	node.MustSh(rollout + "; kubectl -n kube-system get configmap kube-proxy -o yaml | grep '" + localServer + "'; ! kubectl get " + binding)
	if text := node.MustSh(daemonSet); !strings.Contains(text, "kube-proxy:v1.34.3") || !strings.Contains(text, "33Mi") {
		t.Errorf("kube-proxy has the old image, or has lost the edit:\n%s", text)
	}
}
