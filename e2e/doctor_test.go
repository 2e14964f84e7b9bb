//go:build e2e

package e2e_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/e2e/lab"
)

// A scenario causes several faults at once, because the kubelet takes 10 to 30 s to act on each change.
func TestDoctor(t *testing.T) {
	runIsolated(t, oneNode,
		scenario{"faults beside a working API server", doctorPodFaults},
		scenario{"etcd down, then the kubelet and the runtime", doctorNodeFaults},
	)
}

// Each of these faults adds to those before it: a kubelet waits for its first sync only while the API is down.
func doctorNodeFaults(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	doctorEtcdDown(t, node)
	doctorKubeletStopped(t, node)
	doctorAwaitingSync(t, node)
	doctorRuntimeStopped(t, node)
}

func doctorHealthy(t *testing.T, node *lab.Node) {
	if got := node.Kubestep("doctor"); got.Code != 0 || strings.Count(got.Stdout, "as on disk\n") != 4 || strings.Count(got.Stdout, "\n") != 12 {
		t.Errorf("want the node, four pods as on disk, and nothing else: %v", got)
	}
}

func doctorPodFaults(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	doctorHealthy(t, node)
	cluster.StartRegistries()
	// Extra schedulers show several real error messages at once.
	const image, etc = "registry.k8s.io/kube-scheduler:v1.34.0", "/etc/kubernetes"
	addScheduler := func(name, image, hostPath string, flags ...string) {
		command, _ := json.Marshal(append([]string{"kube-scheduler", "--kubeconfig=/etc/kubernetes/scheduler.conf", "--leader-elect=false"}, flags...))
		node.WriteFile(lab.Manifest(name), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": {
			"hostNetwork": true, "volumes": [{"name": "etc", "hostPath": {"path": %q, "type": "Directory"}}],
			"containers": [{"name": "scheduler", "volumeMounts": [{"name": "etc", "mountPath": "/etc/kubernetes"}],
			"image": %q, "command": %s}]}}`, name, hostPath, image, command))
	}
	addScheduler("typo", image, etc, "--secure-prot=10301")
	addScheduler("path", image, etc, "--secure-port=10302", "--tls-cert-file=/etc/kubernetes/pki/apiservre.crt", "--tls-private-key-file=/etc/kubernetes/pki/apiserver.key")
	addScheduler("port", image, etc, "--secure-port=6443")
	addScheduler("image", lab.OpenRegistry+"/kube-scheduler:v1.34.99", etc)
	addScheduler("mount", image, "/nowhere")
	node.WriteFile(lab.Manifest("broken"), "apiVersion: v1\nkind: Pod\nmetadata:\n\tname: broken\n")
	node.Must("cp", lab.Manifest("kube-scheduler"), lab.Manifest("kube-scheduler")+".bak")
	// Candidates count a lease's duration from when they first saw it, so they wait a day for this one.
	node.Must("kubectl", "-n", "kube-system", "patch", "lease", "kube-controller-manager", "--type=merge", "-p",
		`{"spec": {"holderIdentity": "gone_1", "leaseDurationSeconds": 86400, "renewTime": "2020-01-01T00:00:00.000000Z"}}`)

	awaitDiagnosis(t, node,
		diagnosed{"broken", "down", "manifest-invalid", "Unable to process watch event", "kubestep edit broken"},
		diagnosed{"typo", "down", "flag-rejected", "unknown flag: --secure-prot", "kubestep edit typo"},
		diagnosed{"path", "down", "file-missing", "the node has no /etc/kubernetes/pki/apiservre.crt", "kubestep edit path"},
		diagnosed{"port", "down", "port-in-use", "held by kube-apiserver (pid", "ss -ltnp"},
		diagnosed{"image", "down", "image-missing", "Error syncing pod", "crictl pull " + lab.OpenRegistry},
		diagnosed{"mount", "down", "pod-refused", "hostPath type check failed", "kubestep edit mount"},
		diagnosed{"kube-scheduler", "running", "pod-duplicate", "kube-scheduler.yaml.bak", "mv -i /etc/kubernetes/manifests/kube-scheduler.yaml.bak"},
		diagnosed{"kube-controller-manager", "running", "leader-missing", "held by gone_1", "tail -n 50 /var/log/pods/"},
	)
}

func doctorEtcdDown(t *testing.T, node *lab.Node) {
	// Unlike a change to its manifest, this does not wait for the kubelet's calls to an API server that hangs.
	node.Must("mv", "/etc/kubernetes/pki/etcd/peer.crt", "/root")
	node.Kill("etcd")
	awaitDiagnosis(t, node,
		// Those calls can hold up etcd's restart for minutes. Until etcd has said what it lacks, lint says so.
		diagnosed{"etcd", "down", "file-missing|path-missing", "etcd/peer.crt", "kubestep edit etcd"},
		diagnosed{"kube-apiserver", "", "etcd-down", "because etcd does not work", "kubestep edit etcd"},
	)
}

func doctorKubeletStopped(t *testing.T, node *lab.Node) {
	node.Must("systemctl", "stop", "kubelet")
	expireCertificate(t, node, "/etc/kubernetes/pki/apiserver.crt")
	node.WriteFile(lab.Manifest("new"), doctorIdlePod("new", "first"))
	awaitDiagnosis(t, node,
		diagnosed{"", "", "kubelet-down", "kubelet.service is", "systemctl start kubelet"},
		diagnosed{"new", "down", "kubelet-down", "because the kubelet is stopped", "systemctl start kubelet"},
		diagnosed{"kube-apiserver", "", "certs-expired", "pki/apiserver.crt expired at", "kubestep certs renew"},
	)
}

func doctorAwaitingSync(t *testing.T, node *lab.Node) {
	node.Must("systemctl", "start", "kubelet")
	node.Eventually("grep -r 'never serves' /var/log/pods/default_new-*")
	node.Must("systemctl", "stop", "kubelet")
	node.WriteFile(lab.Manifest("new"), doctorIdlePod("new", "second"))
	node.Must("systemctl", "start", "kubelet")
	awaitDiagnosis(t, node, diagnosed{"new", "different", "kubelet-awaiting-sync", "other arguments", "crictl stop "})
}

func doctorRuntimeStopped(t *testing.T, node *lab.Node) {
	node.MustSh("systemctl stop containerd; systemctl restart kubelet")
	awaitDiagnosis(t, node,
		diagnosed{"", "", "runtime-down", "containerd.sock", "systemctl restart containerd"},
		diagnosed{"", "", "kubelet-down", "cannot start without the runtime", "systemctl restart containerd"},
	)
}

func doctorIdlePod(name, argument string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": {"hostNetwork": true,
		"containers": [{"name": "idle", "image": "registry.k8s.io/hang:lab", "args": [%q]}]}}`, name, argument)
}

// expireCertificate has the cluster's authority issue a certificate again, with an end in the past.
func expireCertificate(t *testing.T, node *lab.Node, path string) {
	t.Helper()
	load := func(path string) tls.Certificate {
		pair, err := tls.X509KeyPair([]byte(node.ReadFile(path)), []byte(node.ReadFile(strings.TrimSuffix(path, "crt")+"key")))
		if err != nil {
			t.Fatal(err)
		}
		return pair
	}
	authority, leaf := load("/etc/kubernetes/pki/ca.crt"), load(path).Leaf
	leaf.NotBefore, leaf.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().Add(-time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, leaf, authority.Leaf, leaf.PublicKey, authority.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	node.WriteFile(path, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// diagnosed is a finding to expect. says is part of its text, and next the start of its command.
// An empty pod stands for the node itself, and an empty state for any.
type diagnosed struct{ pod, state, rule, says, next string }

func (d diagnosed) allows(rule string) bool { return slices.Contains(strings.Split(d.rule, "|"), rule) }

type (
	doctorPod     struct{ Name, State, Cause string }
	doctorFinding struct {
		Pod, Rule, Message, Hint, Next string
		Evidence                       []string
	}
)

// awaitDiagnosis runs doctor until it has said each thing, as the faults take seconds to show.
func awaitDiagnosis(t *testing.T, node *lab.Node, wanted ...diagnosed) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(time.Second) {
		result := node.Kubestep("doctor", "-o", "json")
		var got struct {
			Pods     []doctorPod
			Findings []doctorFinding
		}
		if err := json.Unmarshal([]byte(result.Stdout), &got); err != nil {
			t.Fatalf("%v: %v", err, result)
		}
		wanted = slices.DeleteFunc(wanted, func(want diagnosed) bool {
			listed := want.pod == "" || slices.ContainsFunc(got.Pods, func(p doctorPod) bool {
				return p.Name == want.pod && want.allows(p.Cause) && (want.state == "" || p.State == want.state)
			})
			return result.Code == 3 && listed && slices.ContainsFunc(got.Findings, func(f doctorFinding) bool {
				return f.Pod == want.pod && want.allows(f.Rule) && strings.HasPrefix(f.Next, want.next) &&
					strings.Contains(fmt.Sprint(f.Message, f.Hint, f.Evidence), want.says)
			})
		})
		if len(wanted) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Errorf("doctor never said %+v; last: %v", wanted, result)
			return
		}
	}
}
