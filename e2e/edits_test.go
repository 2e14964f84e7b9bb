//go:build e2e

package e2e_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/util/keyutil"

	"kubestep/e2e/lab"
)

// TestEdits tries the edits that would cut a cluster off, and the procedures that the refusals give.
func TestEdits(t *testing.T) {
	runShared(t, oneNode, nil,
		scenario{"refusals", editsAreRefused},
		scenario{"an edit that locks the kubelet out is undone", kubeletLockedOut},
		scenario{"a new service-account key", rotatesServiceAccountKey},
		scenario{"encryption keys", rotatesEncryptionKey},
	)
	runIsolated(t, oneNode, scenario{"the proof respects --skip-check", meansAnotherIssuer})
}

const (
	editedManifest = "/root/edited.yaml"
	// extraDir is inside a directory that kubeadm mounts into the API server's pod.
	extraDir = "/etc/kubernetes/pki/extra/"
)

// withFlags writes a copy of a component's manifest, and returns its path. "--name=value" replaces that flag,
// "+--name=value" adds it once more, and "--name" removes it.
func withFlags(node *lab.Node, component string, flags ...string) string {
	text := node.ReadFile(lab.Manifest(component))
	for _, flag := range flags {
		name, _, hasValue := strings.Cut(flag, "=")
		text = regexp.MustCompile(`(?m)^    - `+regexp.QuoteMeta(name)+`=.*\n`).ReplaceAllString(text, "")
		if command := "\n    - " + component + "\n"; hasValue {
			text = strings.Replace(text, command, command+"    - "+strings.TrimPrefix(flag, "+")+"\n", 1)
		}
	}
	node.WriteFile(editedManifest, text)
	return editedManifest
}

func newServiceAccountKey(t *testing.T, node *lab.Node) (path string) {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		t.Fatal(err)
	}
	node.WriteFile(extraDir+"sa.key", string(key))
	return extraDir + "sa.key"
}

func editsAreRefused(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before, server, key := manifestsOf(node), node.Running(apiServer), newServiceAccountKey(t, node)
	for _, edit := range []struct{ rule, component, flags string }{
		{"edit-loses-data", apiServer, "--etcd-prefix=/other"},
		{"edit-loses-data", apiServer, "--etcd-servers=https://127.0.0.1:2479"},
		{"edit-rejects-clients", apiServer, "--authorization-mode=RBAC"},
		{"edit-rejects-clients", apiServer, "--client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt"},
		{"edit-rejects-clients", "etcd", "--trusted-ca-file=/etc/kubernetes/pki/etcd/peer.crt"},
		{"edit-rejects-tokens", apiServer, "--service-account-key-file=" + key + " --service-account-signing-key-file=" + key},
		{"edit-rejects-tokens", apiServer, "--service-account-issuer=https://other.example"},
		{"edit-rejects-tokens", controllerManager, "--service-account-private-key-file=" + key},
		{"edit-changes-service-range", apiServer, "--service-cluster-ip-range=10.200.0.0/16"},
	} {
		a := change(t, node, exitRefused, "apply", withFlags(node, edit.component, strings.Fields(edit.flags)...))
		if f := a.finding("error", edit.rule); f.Line == 0 || !strings.Contains(f.Hint, "--skip-check "+edit.rule) {
			t.Errorf("%s: got %+v, want a line and a way to insist", edit.flags, f)
		}
	}
	wantManifests(t, node, before)
	if node.Running(apiServer).ID != server.ID {
		t.Error("a refusal restarted the API server")
	}
}

// No check of the flags can tell what a webhook will answer. This one cannot be reached, and denies only kubelets.
func kubeletLockedOut(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := manifestsOf(node)
	node.WriteFile(extraDir+"webhook.conf", `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}], "users": [{"name": "c", "user": {}}],
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}]}`)
	node.WriteFile(extraDir+"authorization.yaml", `apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: nodes
  webhook:
    timeout: 1s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    failurePolicy: Deny
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: `+extraDir+`webhook.conf}
    matchConditions: [{expression: "request.user.startsWith('system:node:')"}]
- {type: Node, name: node}
- {type: RBAC, name: rbac}
`)
	edited := withFlags(node, apiServer, "--authorization-mode", "--authorization-config="+extraDir+"authorization.yaml")
	a := change(t, node, exitUndone, "apply", edited).results("apiserver rolled-back").says("the kubelet cannot do its work")
	if strings.Contains(a.Error, "timed out") {
		t.Errorf("the step was undone only at its timeout: %v", a.result)
	}
	wantManifests(t, node, before)
	node.Must("kubectl", "--kubeconfig=/etc/kubernetes/kubelet.conf", "get", "node", node.Name)
}

func newToken(node *lab.Node) string {
	node.Eventually("kubectl get serviceaccount default") // a new cluster's controllers may not have made it yet
	return node.Must("kubectl", "create", "token", "default")
}

func wantTokenAccepted(t *testing.T, node *lab.Node, token string, want bool) {
	t.Helper()
	got := node.Run("kubectl", "--kubeconfig=/dev/null", "--server=https://"+node.APIServer(),
		"--certificate-authority=/etc/kubernetes/pki/ca.crt", "--token="+token, "get", "--raw=/api")
	if (got.Code == 0) != want {
		t.Errorf("want the token accepted: %t; got %v", want, got)
	}
}

func rotatesServiceAccountKey(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	token, key := newToken(node), newServiceAccountKey(t, node)
	edited := withFlags(node, apiServer, "+--service-account-key-file="+key, "--service-account-signing-key-file="+key)
	change(t, node, exitDone, "apply", edited).results("apiserver done")
	wantTokenAccepted(t, node, token, true)
	change(t, node, exitRefused, "rollback").finds("error", "edit-rejects-tokens")
	change(t, node, exitDone, "rollback", "--skip-check=edit-rejects-tokens")
}

func meansAnotherIssuer(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	token := newToken(node)
	edited := withFlags(node, apiServer, "--service-account-issuer=https://other.example")
	change(t, node, exitDone, "apply", edited, "--skip-check=edit-rejects-tokens").results("apiserver done")
	wantTokenAccepted(t, node, token, false)
}

const encryptionConfig = extraDir + "encryption.yaml"

// encryptionWith returns a configuration with keys of these names, each of which is also its secret.
func encryptionWith(names ...string) string {
	var keys []string
	for _, name := range names {
		keys = append(keys, fmt.Sprintf("{name: %s, secret: %s}", name, secretOfKey(name)))
	}
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n" +
		"  providers:\n  - aescbc: {keys: [" + strings.Join(keys, ", ") + "]}\n  - identity: {}\n"
}

func secretOfKey(name string) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name))
}

func rotatesEncryptionKey(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	const rule, rewrite = "edit-loses-encryption-key", "kubectl get secrets -A -o json | kubectl replace -f -"
	withKeys := func(names ...string) string {
		node.WriteFile("/root/encryption.yaml", encryptionWith(names...))
		return "--file=" + encryptionConfig + "=/root/encryption.yaml"
	}
	change(t, node, exitDone, "apply", withFlags(node, apiServer, "--encryption-provider-config="+encryptionConfig), withKeys("old"))
	node.Must("kubectl", "create", "secret", "generic", "kept", "--from-literal=a=b")

	change(t, node, exitRefused, "apply", withFlags(node, apiServer, "--encryption-provider-config")).finds("error", rule)
	change(t, node, exitRefused, "rollback").finds("error", rule)
	change(t, node, exitRefused, "apply", withKeys("new")).finds("error", rule).says(rewrite)
	node.WriteFile(encryptionConfig, encryptionWith("new"))
	change(t, node, exitRefused, "restart", apiServer).finds("error", rule)

	change(t, node, exitDone, "apply", withKeys("new", "old")).results("apiserver done")
	node.MustSh(rewrite)
	change(t, node, exitDone, "apply", withKeys("new")).results("apiserver done")
	node.Must("kubectl", "get", "secret", "kept")

	// This hook loses the key after every check has passed, so only the proof can tell.
	node.WriteFile("/root/lost.yaml", encryptionWith("other"))
	a := readAnswer(t, node.Kubestep(append([]string{"restart", apiServer, "--before-step=cp /root/lost.yaml " + encryptionConfig},
		unattended...)...), exitUndone, exitFailed).says("Secrets cannot be read")
	if strings.Contains(a.Error, "timed out") {
		t.Errorf("the loss was found only at the timeout: %v", a.result)
	}
}
