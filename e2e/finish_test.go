//go:build e2e

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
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

	// A node that joined before 1.33 has this server. kubeadm changes it, and would restart the kubelet.
	kubelet := node.MustSh(`sed -i 's|server: .*|server: https://cp1:6443|' /etc/kubernetes/kubelet.conf
		kubectl -n kube-system get configmap kubeadm-config -o yaml | sed 's/controlPlaneEndpoint: .*/controlPlaneEndpoint: cp1:6443/' |
			kubectl replace -f - >/dev/null; pgrep -x kubelet`)
	a := change(t, node, exitDone, "finish").results("finish done")
	if node.MustSh("grep -q 'server: https://10' /etc/kubernetes/kubelet.conf; pgrep -x kubelet") != kubelet {
		t.Error("finish has restarted the kubelet")
	}
	node.MustSh("grep -x 'maxPods: 250' " + path + "; grep -x 'maxOpenFiles: 123456' " + path + "; systemctl restart kubelet")
	node.Eventually(`test "$(kubectl get node cp1 -o jsonpath={.status.capacity.pods})" = 250`)
	wantFile(t, node, node.MustSh("find "+runDirectory(a.Run)+" -name config.yaml"), before)
}

func kubeadmFlag(version string) string { return "--kubeadm=/opt/kube/" + version + "/bin/kubeadm" }

func TestFinishKeepsAndProvesTheAddons(t *testing.T) {
	const (
		daemonSet   = "kubectl -n kube-system get daemonset kube-proxy -o yaml"
		coreDNS     = "kubectl -n kube-system get deployment coredns -o yaml"
		images      = "kubectl -n kube-system get pods -l 'k8s-app in (kube-dns, kube-proxy)' -o jsonpath='{.items[*].spec.containers[*].image}'"
		binding     = "rolebinding -n kube-public kubeadm:bootstrap-signer-clusterinfo"
		localServer = "server: https://127.0.0.1:6443"
		proxyImage  = "registry.k8s.io/kube-proxy:v1.34.0"
		probePort   = `kubectl -n kube-system patch deployment coredns -p '{"spec": {"template": {"spec": {"containers": [{"name": "coredns", "readinessProbe": {"httpGet": {"port": %d}}}]}}}}'
			kubectl -n kube-system rollout status deployment coredns --timeout=%s`
	)
	cluster := lab.Start(t, olderNode)
	node := cluster.Nodes[0]
	cluster.StartProxy()
	cluster.StartCoreDNS()
	node.MustSh(`kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's|server: .*|` + localServer + `|' | kubectl replace -f -
		kubectl -n kube-system set resources daemonset kube-proxy --requests=memory=33Mi
		kubectl -n kube-system set resources deployment coredns --limits=memory=333Mi
		kubectl delete ` + binding)
	change(t, node, exitDone, "upgrade", "--to=1.34.0", unrehearsed, withoutStandIn)
	finish := []string{"finish", kubeadmFlag("1.34.0")}

	node.Sh(fmt.Sprintf(probePort, 8182, "1s"))
	change(t, node, exitRefused, finish...).finds("error", "addon-conflict").says("readinessProbe.httpGet.port is 8182").
		finds("error", "addon-unavailable")
	node.MustSh(fmt.Sprintf(probePort, 8181, "2m"))

	node.RemoveImage(proxyImage)
	change(t, node, exitRefused, finish...).finds("error", "image-pull")
	cluster.Image(proxyImage, lab.Crash)
	change(t, node, exitDone, append(finish, "--dry-run")...).
		says("+        image: "+proxyImage, "+            port: liveness-probe", "bootstrap-token")
	node.MustSh("mkdir /root/patches; echo 'maxPods: 77' >/root/patches/kubeletconfiguration.yaml")
	a := change(t, node, exitUndone, append(finish, "--patches=/root/patches")...).
		results("finish done", "coredns done", "proxy rolled-back").says("CrashLoopBackOff")
	node.MustSh("grep -r 33Mi " + runDirectory(a.Run) + "; " + images + " | grep kube-proxy:v1.33.4")

	// The second attempt is killed during the rollout, and is given the operator's proxy.
	node.RestoreImage("kube-proxy:v1.34.0")
	run := node.Start(slices.Concat([]string{"env", "FTP_PROXY=http://user:password@proxy.invalid", "kubestep"}, finish, unattended)...)
	run.WaitForOutput("waiting for the rollout of kube-proxy")
	run.Signal(syscall.SIGKILL)
	run.Wait()
	change(t, node, exitDone, finish...).results("finish unchanged", "proxy done")
	change(t, node, exitDone, finish...).results("finish unchanged")
	node.MustSh(coreDNS + " | grep 333Mi; " + images + " | grep coredns:v1.12.1; kubectl -n kube-system get configmap coredns -o yaml | grep whoami")
	node.MustSh("kubectl -n kube-system get configmap kube-proxy -o yaml | grep '" + localServer + "'; ! kubectl get " + binding)
	node.Must("kubectl", "auth", "can-i", "get", "nodes", "--subresource=proxy", "--as=kube-apiserver-kubelet-client")
	if text := node.MustSh(daemonSet); !strings.Contains(text, proxyImage) || !strings.Contains(text, "33Mi") || strings.Contains(text, "password") {
		t.Errorf("kube-proxy has the old image or the operator's proxy, or has lost the edit:\n%s", text)
	}
	node.MustSh("! kubectl -n kube-system get configmap kubeadm-config -o yaml | grep disabled")

	change(t, node, exitDone, "rollback").results("proxy done")
	node.MustSh(images + " | grep kube-proxy:v1.33.4; mv /root/patches /root/moved")
	change(t, node, exitDone, "upgrade", "--to=1.34.3", unrehearsed, withoutStandIn)
	change(t, node, exitRefused, finish...).finds("error", "kubelet-config-unknown").says("/root/patches")
	change(t, node, exitDone, append(finish, "--patches=")...).results("finish done", "proxy done")
}
