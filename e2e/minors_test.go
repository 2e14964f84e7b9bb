//go:build e2e

package e2e_test

import (
	"fmt"
	"testing"

	"kubestep/e2e/lab"
)

func TestSeveralMinors(t *testing.T) {
	runScenarios(t, lab.Start(t, lab.Options{Version: "1.32.3", Once: true}),
		scenario{"1.32 to 1.34", walksTwoMinors},
		scenario{"kubeadm carries on", kubeadmCarriesOn},
	)
}

func walksTwoMinors(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	change(t, node, 3, "upgrade", "--to=1.34.0").finds("error", "skew-skipped-minor").says("--via 1.33")
	args := []string{"upgrade", "--via=1.33.4", "--to=1.34.0", "--renew-certs"}
	change(t, node, 3, args...).finds("error", "kubeadm-unusable")

	certificate := node.ReadFile("/etc/kubernetes/pki/apiserver.crt")
	hop := []string{"apiserver done", "controller-manager done", "scheduler done", "kubeadm-config done"}
	a := change(t, node, 0, append(args, "--kubeadm", lab.KubeProgram(t, "1.33.4", "kubeadm"), "--kubeadm", lab.KubeProgram(t, "1.34.0", "kubeadm"))...).
		results(append(append(append([]string{"renew-certs done"}, hop...), "finish done"), hop...)...)
	node.RequireKubernetes("1.34.0")
	node.Must("test", "-s", a.Steps[1].Snapshot, "-a", "-s", a.Steps[6].Snapshot)
	if node.ReadFile("/etc/kubernetes/pki/apiserver.crt") == certificate {
		t.Error("the certificates were not renewed")
	}
	change(t, node, 3, "rollback").finds("error", "downgrade-minor").says("--allow-minor-downgrade")
}

func kubeadmCarriesOn(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	finish := []string{"finish", "--kubeadm", lab.KubeProgram(t, "1.34.0", "kubeadm")}
	change(t, node, 0, finish...).results("finish done")
	change(t, node, 0, finish...).results("finish unchanged")
	wantManifests(t, node, before)

	// After several restarts of the API server the kubelet's watches back off, and kubeadm would wait for its reports.
	node.Must("systemctl", "restart", "kubelet")
	// kubeadm would also wait 30 s for an API server that no longer listens. A second SIGTERM ends it.
	node.Start("bash", "-c", fmt.Sprintf("while ss -Hltn sport = 6443 | grep -q .; do sleep 0.2; done; kill %d", node.Running("kube-apiserver").PID))
	node.Must(lab.KubeProgram(t, "1.34.3", "kubeadm"), "upgrade", "apply", "v1.34.3", "--yes", "--etcd-upgrade=false", "--certificate-renewal=false")
	node.RequireKubernetes("1.34.3")
}
