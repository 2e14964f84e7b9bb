//go:build e2e

package e2e_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/e2e/lab"
)

var (
	threeOlderNodes   = lab.Options{Version: "1.33.4", Etcd: "3.5.32", Nodes: 3}
	reversibleUpgrade = []string{"upgrade", "--to=1.34.3", "--etcd=3.6.12", "--reversible"}
)

func TestReversible(t *testing.T) {
	runShared(t, olderNode, nil,
		scenario{"rolled back", reversibleIsRolledBack},
		scenario{"a plain minor goes back by its snapshot", plainMinorIsRestored},
		scenario{"etcd goes back two minors", etcdGoesBackTwoMinors},
		scenario{"committed", reversibleIsCommitted},
	)
}

func TestReversibleOnThreeNodes(t *testing.T) {
	runShared(t, threeOlderNodes, nil,
		scenario{"rolled back", reversibleIsRolledBack},
		scenario{"committed", reversibleIsCommitted},
	)
}

// killAndRepeat kills a command once it has printed a text, and runs it again.
func killAndRepeat(t *testing.T, node *lab.Node, at string, args ...string) answer {
	t.Helper()
	run := node.StartKubestep(slices.Concat(args, unattended)...)
	run.WaitForOutput(at)
	kill(t, run)
	return change(t, node, exitDone, args...)
}

func reversibleIsRolledBack(t *testing.T, cluster *lab.Cluster, first *lab.Node) {
	before := allManifests(cluster)
	change(t, first, exitDone, "plan", "--to=1.34.3", unrehearsed).says("with --reversible")
	change(t, first, exitUsage, "upgrade", "--to=1.34.3", "--reversable")
	load := first.StartLoad()
	for i, node := range cluster.Nodes {
		args := reversibleUpgrade
		if i > 0 {
			change(t, first, exitRefused, "commit").finds("error", "commit-too-early")
			change(t, node, exitRefused, "upgrade", "--to=1.34.3").finds("error", "upgrade-uncommitted")
			args = append(slices.Clone(args), unrehearsed, withoutStandIn)
		}
		change(t, node, exitDone, args...)
		node.RequireKubernetes("1.34.3")
		node.MustSh(`kubectl --server=https://` + node.APIServer() + ` get --raw=/version | grep '"emulationMinor": "33"'`)
	}
	wantInKubeadmConfig(t, first, "kubernetesVersion: v1.33.4")
	readAnswer(t, first.Kubestep("status", "-o", "json"), exitDone).
		finds("warning", "upgrade-uncommitted").finds("info", "etcd-downgrade-enabled").says("ago", "kubeadm upgrade")
	change(t, first, exitRefused, "finish").finds("error", "upgrade-uncommitted")

	written := writeEveryKind(t, first)
	for i, node := range cluster.Nodes {
		if i == 0 {
			killAndRepeat(t, node, "stopping etcd", "rollback")
		} else {
			readAnswer(t, node.Kubestep("status", "-o", "json"), exitDone).finds("warning", "etcd-downgrade-enabled")
			change(t, node, exitDone, "rollback", unrehearsed, withoutStandIn)
		}
		node.RequireKubernetes("1.33.4")
		wantVersion(t, node, "etcd", "3.5.32")
	}
	wantNoWriteLost(t, load)
	if difference := cmp.Diff(before+written, allManifests(cluster)+readEveryKind(first)); difference != "" {
		t.Errorf("the manifests or the objects have changed:\n%s", difference)
	}
	first.Must("kubectl", "delete", "node", "kinds")
}

//go:embed testdata/every-kind.yaml
var everyKind string

// writeEveryKind fails unless it has written an object of each kind that the cluster stores. It returns them as they are read.
func writeEveryKind(t *testing.T, node *lab.Node) string {
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		t.Fatal(err)
	}
	encoded := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}))
	node.WriteFile("/root/every-kind.yaml", strings.Replace(everyKind, "REQUEST", encoded, 1))
	node.MustSh(`kubectl label --local -f /root/every-kind.yaml every=kind -o json | kubectl create -f -
		kubectl wait --for=condition=Established crd/things.example.com
		echo '{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a", "labels": {"every": "kind"}}, "a": 1}' | kubectl create -f -
		missing=$(comm -23 <(kubectl api-resources --verbs=create,list --no-headers | awk '{print $NF}' | sort -u) \
			<(kubectl get "$(kubectl api-resources --verbs=create,list -o name | paste -sd,)" -l every=kind -o json | jq -r '.items[].kind' | sort -u))
		test -z "$missing" || { echo "no object of these kinds: $missing"; exit 1; }
		sleep 5 # for the controllers to add their finalizers and annotations`)
	return readEveryKind(node)
}

// readEveryKind leaves out what controllers go on writing. It also leaves out null, which 1.33 prints for an unset time
// and 1.34 does not.
func readEveryKind(node *lab.Node) string {
	return node.MustSh(`kubectl get "$(kubectl api-resources --verbs=create,list -o name | paste -sd,)" -l every=kind -o json |
		jq -cS '.items[] | del(.status, .metadata.resourceVersion, .spec.taints) | del(.. | nulls)'`)
}

func reversibleIsCommitted(t *testing.T, cluster *lab.Cluster, first *lab.Node) {
	for _, node := range cluster.Nodes {
		change(t, node, exitDone, append(slices.Clone(reversibleUpgrade), unrehearsed, withoutStandIn)...)
	}
	writeObject(t, first, "before-the-commit")
	change(t, first, exitDone, "commit", "--dry-run", unrehearsed).finds("warning", "commit-no-return")
	snapshot := killAndRepeat(t, first, "stopping kube-scheduler", "commit").step(apiServer).Snapshot
	for _, node := range cluster.Nodes[1:] {
		wantInKubeadmConfig(t, first, "kubernetesVersion: v1.33.4")
		change(t, node, exitDone, "commit", unrehearsed, withoutStandIn)
	}
	wantInKubeadmConfig(t, first, "kubernetesVersion: v1.34.3")
	first.MustSh(`kubectl get deviceclasses; ! grep emulat /etc/kubernetes/manifests/* || exit 1; ! kubestep status | grep -E 'uncommitted|downgrade'`)
	if change(t, first, exitDone, "commit").Changed {
		t.Error("a second commit changed something")
	}

	writeObject(t, first, "after-the-commit")
	change(t, first, exitRefused, "rollback").finds("error", "downgrade-minor").says("kubestep etcd restore " + snapshot + " --with-manifests")
	if len(cluster.Nodes) == 1 {
		change(t, first, exitDone, "etcd", "restore", snapshot, "--with-manifests")
	} else {
		first.Must("cp", snapshot, "/share/snapshot.db")
		run := installCollection(t).playbook("kubestep.control_plane.restore", "-e", "kubestep_snapshot="+lab.Share()+"/snapshot.db",
			"-e", `{"kubestep_options": {"with_manifests": true, "settle": "0s"}}`)
		if run.Code != 0 {
			t.Fatalf("%v", run)
		}
	}
	first.MustSh("kubectl get configmap before-the-commit; ! kubectl get configmap after-the-commit")
	for _, node := range cluster.Nodes {
		node.MustSh("grep -q emulated-version=1.33 " + lab.Manifest(apiServer))
	}
	cluster.WaitHealthy()
}

func plainMinorIsRestored(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	snapshot := change(t, node, exitDone, "upgrade", "--to=1.34.3", "--etcd=3.6.12", "--fix", unrehearsed).step("etcd").Snapshot
	writeObject(t, node, "after-the-upgrade")
	change(t, node, exitDone, "etcd", "restore", snapshot, "--dry-run").finds("warning", "etcd-restore-manifests")
	restore := []string{"etcd", "restore", snapshot, "--with-manifests"}
	change(t, node, exitDone, append(restore, "--dry-run")...).says("will be lost", "configmaps (")
	killAndRepeat(t, node, "stopping etcd", restore...)
	node.RequireKubernetes("1.33.4")
	wantManifests(t, node, before)
	wantInKubeadmConfig(t, node, "kubernetesVersion: v1.33.4")
	node.MustSh("! kubectl get configmap after-the-upgrade")
}

func etcdGoesBackTwoMinors(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	change(t, node, exitDone, "upgrade", "--etcd=3.6.12", "--fix", unrehearsed)
	change(t, node, exitDone, "upgrade", "--etcd=3.7.4", unrehearsed)
	load := node.StartLoad()
	change(t, node, exitRefused, "upgrade", "--etcd=3.5.32").finds("error", "etcd-downgrade").says("one minor at a time")
	killAndRepeat(t, node, "waiting for etcd's cluster version", "rollback", unrehearsed)
	wantVersion(t, node, "etcd", "3.6.12")
	change(t, node, exitDone, "upgrade", "--etcd=3.5.32", "--fix")
	wantVersion(t, node, "etcd", "3.5.32")
	wantNoWriteLost(t, load)
}
