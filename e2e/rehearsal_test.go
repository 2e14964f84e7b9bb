//go:build e2e

package e2e_test

import (
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"kubestep/e2e/lab"
)

// TestRehearsal shows what the rehearsal finds, and what it leaves alone.
func TestRehearsal(t *testing.T) {
	runShared(t, oneNode, nil,
		scenario{"it touches nothing real", rehearsalTouchesNothing},
		scenario{"a pass is remembered", rehearsalIsRemembered},
		scenario{"a killed one leaves nothing", killedRehearsal},
		scenario{"an unusual node", rehearsalOnAnUnusualNode},
		scenario{"too little memory", rehearsalWithoutMemory},
		scenario{"outside services are no failure", outsideServices},
		scenario{"a pod that refuses its probes is undone at once", refusedProbes},
		scenario{"the data shows a lost key", dataShowsALostKey},
	)
	runIsolated(t, olderNode, scenario{"a gate whose API changes", gateWhoseAPIChanges})
}

func (a answer) rehearsed(want string) answer {
	a.t.Helper()
	if a.Rehearsal.Result != want {
		a.t.Fatalf("the rehearsal's result is %q, want %q: %v", a.Rehearsal.Result, want, a.result)
	}
	a.t.Logf("the rehearsal: %+v", a.Rehearsal)
	return a
}

func wantNoRehearsalLeft(node *lab.Node) {
	node.Eventually(`test "$(pgrep -c -x kube-apiserver)" = 1
		if pgrep -f '^/?kubestep-(rehearsal|idle)'; then exit 1; fi
		if systemctl list-units --all | grep kubestep-rehearsal; then exit 1; fi
		if grep -e root- -e volume- /proc/1/mounts; then exit 1; fi
		test -z "$(ls -A /dev/shm)"
		test -z "$(ctr -n k8s.io containers list -q 'labels."io.kubernetes.pod.name"==kubestep-rehearsal')"`)
}

func rehearsalTouchesNothing(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	const files = `find /etc/kubernetes /root/audit -printf '%p %T@ %s\n' | sort`
	node.WriteFile(auditPolicy, goodPolicy)
	node.WriteFile("/root/audit/log", "")
	withFlags(node, apiServer, "--audit-policy-file="+auditPolicy, "--audit-log-path=/audit/log")
	node.Replace(editedManifest, "    volumeMounts:\n", "    volumeMounts:\n    - {name: log, mountPath: /audit}\n")
	node.Replace(editedManifest, "  volumes:\n", "  volumes:\n  - {name: log, hostPath: {path: /root/audit}}\n")
	before, load := node.MustSh(files), node.StartLoad()

	change(t, node, exitDone, "apply", editedManifest, "--dry-run").rehearsed("passed")
	change(t, node, exitDone, "plan", "--to=1.34.3", "--rehearse-data").rehearsed("passed")

	report := load.Stop()
	t.Logf("the live API: %+v", report)
	if report.Acknowledged == 0 || report.Lost > 0 || report.LongestGap > time.Second {
		t.Error("the live writes did not carry on")
	}
	if after := node.MustSh(files); after != before {
		t.Errorf("the files were\n%s\nand are\n%s", before, after)
	}
	wantNoRehearsalObjects(node)
	wantNoRehearsalLeft(node)
}

func wantNoRehearsalObjects(node *lab.Node) {
	node.MustSh(`test -z "$(kubectl get namespace rehearsal --ignore-not-found)"`)
}

// reachesNoExternalEtcd would find the rehearsal's own namespace in the cluster if the real etcd had been used.
func reachesNoExternalEtcd(t *testing.T, node *lab.Node) {
	change(t, node, exitDone, "plan", "--to=1.34.0", "--rehearse-data").rehearsed("passed").finds("info", "not-rehearsed")
	wantNoRehearsalObjects(node)
}

func predictsTheOutage(t *testing.T, node *lab.Node) {
	expected := change(t, node, exitDone, "plan", "--to=1.34.0", withoutStandIn, "--rehearse-data").rehearsed("passed").Rehearsal.OutageSeconds
	load := node.StartLoad()
	change(t, node, exitDone, "upgrade", "--to=1.34.0", withoutStandIn).rehearsed("remembered")
	measured := load.Stop().LongestGap.Seconds()
	t.Logf("an outage of %.1f s was expected, and %.1f s measured", expected, measured)
	if math.Abs(expected-measured) > 0.3*measured {
		t.Error("the two differ by more than 30%")
	}
}

func rehearsalIsRemembered(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	change(t, node, exitDone, upgradeClients("--dry-run")...).rehearsed("passed")
	change(t, node, exitDone, upgradeClients("--dry-run")...).rehearsed("remembered")
	node.MustSh("echo '# edited' >>/etc/kubernetes/scheduler.conf")
	change(t, node, exitDone, upgradeClients("--dry-run")...).rehearsed("passed")
	change(t, node, exitDone, upgradeClients()...).rehearsed("remembered")
	change(t, node, exitDone, "rollback")
}

func killedRehearsal(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	before := node.MustSh("ls -A /")
	for _, once := range []string{"pgrep -f ^/kubestep-idle", `test "$(pgrep -c -x kube-apiserver)" = 2`} {
		run := node.StartKubestep("plan", "--to=1.34.3", "--rehearse-data")
		node.MustSh("for i in $(seq 3000); do ! " + once + " || break; sleep 0.01; done; " + once)
		run.Signal(syscall.SIGKILL)
		run.Wait()
		wantNoRehearsalLeft(node)
	}
	if after := node.MustSh("ls -A /"); after != before {
		t.Errorf("the kubelet, in removing the pod's logs, has changed / from\n%s\nto\n%s", before, after)
	}
	node.MustSh(`test -z "$(find /var/lib/kubestep /tmp /var/tmp -name '*.db*' 2>/dev/null)"`)
}

// The binary belongs to a user, the umask is strict, etcd goes by name, and the API server does not run as root.
func rehearsalOnAnUnusualNode(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	withFlags(node, apiServer, "--etcd-servers=https://localhost:2379")
	node.Replace(editedManifest, "  securityContext:\n", "  securityContext:\n    runAsUser: 1000\n    runAsGroup: 1000\n")
	defer node.MustSh("chown -R root /etc/kubernetes/pki")
	result := node.Sh(`chown -R 1000 /etc/kubernetes/pki; install -o 1000 -m 700 /share/kubestep /root/kubestep
		umask 077; /root/kubestep apply --dry-run -o json ` + editedManifest)
	readAnswer(t, result, exitDone).rehearsed("passed")
}

// A mount over /proc/meminfo, for one command, stands for a node that is nearly full.
func rehearsalWithoutMemory(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	result := node.Sh(`sed 's/^MemAvailable:.*/MemAvailable: 300000 kB/' /proc/meminfo >/root/meminfo
		unshare --mount sh -c 'mount --bind /root/meminfo /proc/meminfo; kubestep plan --to 1.34.3 -o json'`)
	readAnswer(t, result, exitRefused).finds("error", "image-not-tried").says("292 MiB available")
}

// None of these services exists, so the plan must pass without them.
func outsideServices(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	const group, webhook = "apiVersion: apiserver.config.k8s.io/", extraDir + "webhook.conf"
	for name, content := range map[string]string{
		"audit.yaml": goodPolicy,
		"webhook.conf": `{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: "https://hook.invalid"}}],
 users: [{name: c, user: {}}], contexts: [{name: c, context: {cluster: c, user: c}}]}`,
		"authentication.yaml": group + "v1\nkind: AuthenticationConfiguration\n" +
			"jwt: [{issuer: {url: 'https://login.invalid', audiences: [k]}, claimMappings: {username: {expression: claims.sub}}}]\n",
		"kms.yaml": group + "v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n" +
			"  providers: [{kms: {apiVersion: v2, name: kms, endpoint: 'unix://" + extraDir + "kms.sock'}}, {identity: {}}]\n",
		"egress.yaml": "apiVersion: apiserver.k8s.io/v1beta1\nkind: EgressSelectorConfiguration\negressSelections:\n" +
			"- {name: cluster, connection: &proxy {proxyProtocol: GRPC, transport: {uds: {udsName: " + extraDir + "proxy.sock}}}}\n" +
			"- {name: controlplane, connection: *proxy}\n",
		"tracing.yaml": group + "v1\nkind: TracingConfiguration\nendpoint: collector.invalid:4317\nsamplingRatePerMillion: 1000\n",
	} {
		node.WriteFile(extraDir+name, content)
	}
	for _, flags := range [][]string{
		{
			"--audit-policy-file=" + auditPolicy, "--audit-log-path=-", "--audit-webhook-config-file=" + webhook,
			"--audit-webhook-mode=blocking-strict", "--oidc-issuer-url=https://login.invalid", "--oidc-client-id=k",
			"--authentication-token-webhook-config-file=" + webhook,
			"--authorization-mode=Node,Webhook,RBAC", "--authorization-webhook-config-file=" + webhook,
		},
		{
			"--authentication-config=" + extraDir + "authentication.yaml", "--encryption-provider-config=" + extraDir + "kms.yaml",
			"--egress-selector-config-file=" + extraDir + "egress.yaml", "--tracing-config-file=" + extraDir + "tracing.yaml",
		},
	} {
		change(t, node, exitDone, "apply", "--dry-run", withFlags(node, apiServer, flags...)).
			rehearsed("passed").finds("info", "not-rehearsed")
	}
	node.WriteFile("/root/second.yaml", strings.NewReplacer(
		"\n  name: kube-scheduler\n", "\n  name: second-scheduler\n", "10259", "10269", "component: kube-scheduler", "component: second",
		"--leader-elect=true", "--leader-elect-resource-name=second\n    - --secure-port=10269",
	).Replace(node.ReadFile(lab.Manifest(scheduler))))
	change(t, node, exitDone, "apply", "--dry-run", "/root/second.yaml").rehearsed("passed")
}

func refusedProbes(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	for _, edit := range []struct{ component, from, to, status string }{
		{apiServer, "--allow-privileged=true", "--anonymous-auth=false", "401"},
		{apiServer, "path: /livez", "path: /health", "403"},
		{"etcd", "path: /livez", "path: /alive", "404"},
	} {
		node.WriteFile(editedManifest, strings.ReplaceAll(node.ReadFile(lab.Manifest(edit.component)), edit.from, edit.to))
		change(t, node, exitUndone, "apply", editedManifest, "--skip-check=probe-refused", unrehearsed, withoutStandIn).
			says("refuses its own probes", edit.status)
	}
}

// The key keeps its name, and the rule that compares keys is off, so only the data can tell.
func dataShowsALostKey(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.WriteFile(encryptionConfig, encryptionWith("old"))
	change(t, node, exitDone, "apply", withFlags(node, apiServer, "--encryption-provider-config="+encryptionConfig))
	node.Must("kubectl", "create", "secret", "generic", "kept", "--from-literal=a=b")

	node.WriteFile("/root/keys.yaml", encryptionWith("new", "old"))
	file := "--file=" + encryptionConfig + "=/root/keys.yaml"
	if a := change(t, node, exitDone, "apply", "--dry-run", file); a.Rehearsal.ResourcesListed == 0 {
		t.Errorf("a change of the keys was not rehearsed on the data: %v", a.result)
	}
	node.WriteFile("/root/keys.yaml", encryptionWith("new"))
	change(t, node, exitRefused, "apply", file, "--rehearse-data", "--skip-check=edit-loses-encryption-key").
		finds("error", "image-rejects").says("/registry/secrets/default/kept")
	node.Must("kubectl", "get", "secret", "kept")
}

// The comment silences lint, as if the target were newer than the catalog.
func gateWhoseAPIChanges(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	change(t, node, exitDone, "apply", withFlags(node, apiServer, "--runtime-config=admissionregistration.k8s.io/v1alpha1=true",
		"--feature-gates=MutatingAdmissionPolicy=true # kubestep:ignore gate-requirement"))
	a := change(t, node, exitRefused, "upgrade", "--to=1.34.3")
	f := a.finding("error", "image-rejects")
	if line := strings.Split(node.ReadFile(lab.Manifest(apiServer)), "\n")[f.Line-1]; !strings.Contains(line, "MutatingAdmissionPolicy") ||
		!strings.Contains(f.Message, "v1beta1.MutatingAdmissionPolicy") {
		t.Errorf("want the server's own error at the gate's line, not %q: %+v", line, f)
	}
	node.RequireKubernetes("1.33.4")
}
