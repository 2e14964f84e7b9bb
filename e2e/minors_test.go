//go:build e2e

package e2e_test

import (
	"fmt"
	"testing"

	"kubestep/e2e/lab"
)

// TestSeveralMinors goes from 1.32 to 1.34 in one run, and then has kubeadm itself upgrade the node.
func TestSeveralMinors(t *testing.T) {
	node := lab.Start(t, lab.Options{Version: "1.32.3", Once: true}).Nodes[0]
	upgradeTwoMinors(t, node)
	upgradeWithKubeadm(t, node)
}

// TestMinorWithoutLeader has the new scheduler pass its probes and never lead. The API server has served at the
// new minor by then, and the plan says that it stays there.
func TestMinorWithoutLeader(t *testing.T) {
	node := lab.Start(t, olderNode).Nodes[0]
	const takeLease = `[ "$KUBESTEP_COMPONENT" != kube-scheduler ] || kubectl -n kube-system patch lease kube-scheduler ` +
		`--type=merge -p '{"spec": {"holderIdentity": "gone_1", "leaseDurationSeconds": 86400}}'`
	args := []string{"upgrade", "--to=1.34.0", "--timeout=45s", "--before-step=" + takeLease}
	a := readAnswer(t, node.Kubestep(append(args, unattended...)...), exitUndone, exitFailed)
	wantVersion(t, node, apiServer, "1.34.0")
	if a.step(apiServer).Result != "done" || a.step(scheduler).Error == "" {
		t.Errorf("want the API server's step done, and the error on the scheduler's: %v", a.result)
	}
}

func upgradeTwoMinors(t *testing.T, node *lab.Node) {
	change(t, node, exitRefused, "upgrade", "--to=1.34.0").finds("error", "skew-skipped-minor").says("--via 1.33")
	args := []string{"upgrade", "--via=1.33.4", "--to=1.34.0", "--renew-certs"}
	change(t, node, exitRefused, args...).finds("error", "kubeadm-unusable")

	certificate := node.ReadFile("/etc/kubernetes/pki/apiserver.crt")
	hop := []string{"apiserver done", "controller-manager done", "scheduler done", "kubeadm-config done"}
	a := change(t, node, exitDone, append(args, "--kubeadm", lab.KubeProgram(t, "1.33.4", "kubeadm"), "--kubeadm", lab.KubeProgram(t, "1.34.0", "kubeadm"))...).
		results(append(append(append([]string{"renew-certs done"}, hop...), "finish done", "coredns done"), hop...)...)
	node.RequireKubernetes("1.34.0")
	node.Must("test", "-s", a.Steps[1].Snapshot, "-a", "-s", a.Steps[7].Snapshot)
	if node.ReadFile("/etc/kubernetes/pki/apiserver.crt") == certificate {
		t.Error("the certificates were not renewed")
	}
	change(t, node, exitRefused, "rollback").finds("error", "downgrade-minor").says("--allow-minor-downgrade")
}

func upgradeWithKubeadm(t *testing.T, node *lab.Node) {
	before := manifestsOf(node)
	finish := []string{"finish", "--kubeadm", lab.KubeProgram(t, "1.34.0", "kubeadm")}
	change(t, node, exitDone, finish...).results("finish done", "coredns done")
	change(t, node, exitDone, finish...).results("finish unchanged")
	wantManifests(t, node, before)

	// After several restarts of the API server the kubelet's watches back off, and kubeadm would wait for its reports.
	node.Must("systemctl", "restart", "kubelet")
	// kubeadm would also wait 30 s for an API server that no longer listens. A second SIGTERM ends it.
	node.Start("bash", "-c", fmt.Sprintf("while ss -Hltn sport = 6443 | grep -q .; do sleep 0.2; done; kill %d", node.Running("kube-apiserver").PID))
	node.Must(lab.KubeProgram(t, "1.34.3", "kubeadm"), "upgrade", "apply", "v1.34.3", "--yes", "--etcd-upgrade=false", "--certificate-renewal=false")
	node.RequireKubernetes("1.34.3")
}
