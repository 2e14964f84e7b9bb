//go:build e2e

package e2e_test

import (
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"kubestep/e2e/lab"
)

func TestCertificates(t *testing.T) {
	runIsolated(t, oneNode,
		scenario{"an upgrade renews by default", upgradeRenews},
		scenario{"asked for with one component", renewalRestartsEveryComponent},
		scenario{"after they have expired", renewsExpired},
		scenario{"an undo keeps a renewal, and takes back an edit", renewalAndUndo},
		scenario{"with an external CA", cannotRenew},
	)
}

// servedExpiry asks the API server itself.
func servedExpiry(t *testing.T, node *lab.Node) time.Time {
	t.Helper()
	text := node.Must("python3", "-c", "import ssl, sys; print(ssl.get_server_certificate((sys.argv[1], 6443)))", node.Address)
	served, err := cert.ParseCertsPEM([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return served[0].NotAfter
}

func upgradeRenews(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before, admin := servedExpiry(t, node), node.ReadFile("/etc/kubernetes/admin.conf")
	if a := change(t, node, exitDone, "plan", "--to=1.34.3", "--renew-certs=false"); a.step("renew-certs").Result != "" {
		t.Errorf("the renewal was declined, and is in the plan: %v", a.result)
	}
	a := change(t, node, exitDone, "upgrade", "--to=1.34.3").
		results("renew-certs done", "apiserver done", "controller-manager done", "scheduler done", "kubeadm-config done")
	if now := servedExpiry(t, node); !now.After(before) || node.ReadFile("/etc/kubernetes/admin.conf") == admin {
		t.Errorf("the served certificate ends at %s, and ended at %s", now, before)
	}
	wantFile(t, node, node.MustSh("find "+runDirectory(a.Run)+" -name admin.conf"), admin)
	// kubeadm must be able to go on from what kubestep has written.
	node.MustSh("kubeadm certs check-expiration; kubeadm certs renew all")
}

// The controller manager and the scheduler read their certificates only when they start.
func renewalRestartsEveryComponent(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	old := map[string]lab.Container{controllerManager: node.Running(controllerManager), scheduler: node.Running(scheduler)}
	kubeconfig := node.ReadFile("/etc/kubernetes/scheduler.conf")
	a := change(t, node, exitDone, "upgrade", "--to=1.34.3", "--component=kube-apiserver", "--renew-certs")
	if node.ReadFile("/etc/kubernetes/scheduler.conf") == kubeconfig {
		t.Fatalf("the scheduler's certificate was not renewed: %v", a.result)
	}
	for component, container := range old {
		// A leader can also exit by itself while the API server is away, so a new container alone shows nothing.
		if step := a.step(component); step.Action != "restart" || step.Result != "done" {
			t.Errorf("%s has the step %+v, want a restart that is done", component, step)
		}
		if node.Running(component).ID == container.ID {
			t.Errorf("%s still runs with its old certificate", component)
		}
	}
	wantClients(t, node, "1.34.0")
}

// kubeadm issues every certificate for one second, and the node is rebooted. Then no component reaches another.
func renewsExpired(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	revision := writeObject(t, node, "before")
	node.WriteFile("/root/short.yaml", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"+
		"kubernetesVersion: v1.34.0\ncertificateValidityPeriod: 1s\n")
	node.Must("kubeadm", "certs", "renew", "all", "--config=/root/short.yaml")
	node.Reboot()
	node.Eventually("pgrep -x etcd && pgrep -x kube-apiserver && ! kubectl --request-timeout=2s get --raw=/readyz")
	awaitDiagnosis(t, node, diagnosed{apiServer, "", "certs-expired", "expired at", "kubestep certs renew"})

	change(t, node, exitDone, "certs", "renew")
	if left := time.Until(servedExpiry(t, node)); left < 364*24*time.Hour {
		t.Errorf("the served certificate has %s left", left)
	}
	wantObjectKept(t, node, "before", revision)
	node.WaitHealthy()
}

func cannotRenew(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.MustSh("cd /etc/kubernetes/pki; rm front-proxy-ca.key etcd/ca.key")
	expires := servedExpiry(t, node).Format(time.DateOnly)
	change(t, node, exitDone, "plan", "--to=1.34.3").finds("warning", "certs-not-renewable").says("front-proxy-client.crt", expires)
}

func renewalAndUndo(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	const kubeconfig, etcdCertificate = "/etc/kubernetes/scheduler.conf", "/etc/kubernetes/pki/etcd/server.crt"
	change(t, node, exitDone, "restart", scheduler) // which keeps every pod's files
	node.Replace(kubeconfig, ":6443", ":6444")
	change(t, node, exitUndone, "upgrade", "--to=1.34.3", "--component=kube-scheduler", "--timeout=15s", unrehearsed).results("scheduler rolled-back")
	node.Must("grep", "-q", ":6443", kubeconfig)

	change(t, node, exitDone, "certs", "renew")
	renewed := node.ReadFile(etcdCertificate)
	cluster.Image("registry.k8s.io/etcd:3.6.99-0", lab.Crash)
	change(t, node, exitUndone, "upgrade", unrehearsed, "--etcd=3.6.99")
	wantFile(t, node, etcdCertificate, renewed)
}
