package lint_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	api       = manifest.APIServer
	manager   = manifest.ControllerManager
	scheduler = manifest.Scheduler
	etcd      = manifest.Etcd
)

// A flagCase adds flags, separated by " | ", to the least that a component starts with.
// What follows a line break is the content of the file DIR/file.
type flagCase struct {
	component manifest.Component
	version   string
	flags     string
	want      string
}

const (
	schedulerConfig = "--config=DIR/file\napiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nclientConnection: {kubeconfig: DIR/kubeconfig}\n"
	auditPolicy     = "--audit-log-path=- | --audit-policy-file=DIR/file\napiVersion: audit.k8s.io/"
	encryption      = "--encryption-provider-config=DIR/file\nresources: [{resources: [secrets], providers: [{identity: {}}]}]\n"
	authorization   = "--authorization-config=DIR/file\napiVersion: apiserver.config.k8s.io/v1\nkind: AuthorizationConfiguration\nauthorizers: [{type: RBAC, name: rbac}]\n"
	authentication  = "--authentication-config=DIR/file\nkind: AuthenticationConfiguration\nanonymous: {enabled: true}\napiVersion: apiserver.config.k8s.io/"
)

// labCases are also put to the real binaries.
var labCases = []flagCase{
	{api, "1.34.3", "--profiling | --max_requests_inflight | 800 | -v=2 | -v2 | -v | 2 | ", "info flag-duplicate\ninfo flag-duplicate"},
	{api, "1.34.3", `--enable-admission-plugins="NodeRestriction" | --enable-admission-plugins=Priority | --runtime-config=`, ""},
	{api, "1.34.3", "--feature-gates=APIServerIdentity = true, | --runtime-config=v1=true,api/beta=false,apps/v1/deployments=true,batch/v1", ""},
	{api, "1.34.3", "--audit-log-maxag=3", "error flag-unknown: did you mean --audit-log-maxage?"},
	{api, "1.34.3", "--leader-elect=true", "error flag-unknown: a flag of kube-controller-manager"},
	{api, "1.34.3", "\u2013profiling=false", "error flag-spelling: retype it as --profiling=false"},
	{api, "1.34.3", "--profi\u200bling=false", "error flag-spelling: U+200B"},
	{api, "1.34.3", "--profiling=false\u00a0", "error flag-value: U+00A0"},
	{api, "1.34.3", "--audit-log-maxage 3", "error flag-spelling: --audit-log-maxage=3"},
	{api, "1.34.3", "-profiling=false", "error flag-spelling: two hyphens"},
	{api, "1.34.3", "- --profiling=false", "error flag-spelling: retype it as --profiling=false"},
	{api, "1.34.3", "profiling=false", "error argument-stray: did you mean --profiling=false?"},
	{api, "1.34.3", "--profiling | false", "error argument-stray: --profiling=false"},
	{api, "1.34.3", "--audit-log-maxage | --profiling", "error flag-value: has no value"},
	{api, "1.34.3", "--audit-log-maxage=3 - --profiling", "error flag-value: runs on into another flag"},
	{api, "1.34.3", `--audit-log-maxage="3"`, "error flag-value: includes its quotes"},
	{api, "1.34.3", `--token-auth-file="DIR/file"` + "\n", "error path-unmounted: includes its quotes"},
	{api, "1.34.3", `--etcd-prefix='/registry'`, "warning flag-spelling: includes its quotes"},
	{api, "1.34.3", "--etcd-prefix=$(PREFIX)", "warning flag-spelling: $(PREFIX)"},
	{api, "1.34.3", "--event-ttl=1d", "error flag-value: a duration"},
	{api, "1.34.3", "--event-ttl=1h | --event-ttl=2h", `warning flag-duplicate: overrides the value "1h"`},
	{api, "1.34.3", "--service-node-port-range=30000:32767", "error flag-value: a range"},
	{api, "1.34.3", "--authorization-mode=Node,RBCA", "error flag-value: RBCA"},
	{api, "1.34.3", "--authorization-mode=RBAC | --authorization-mode=Node,RBAC", "error flag-duplicate: RBAC"},
	{api, "1.34.3", "--authorization-mode=Webhook", "error flag-missing: --authorization-webhook-config-file"},
	{api, "1.34.3", "--service-account-issuer=https://issuer.invalid", "error flag-duplicate: already on line"},
	{api, "1.34.3", "--audit-log-format=yaml", "warning flag-value: json, legacy"},
	{api, "1.34.3", "--audit-log-format=yaml | --audit-log-path=-", "error flag-value\nwarning flag-missing: records nothing"},
	{api, "1.34.3", "--tls-min-version=TLS1.2", "error flag-value: VersionTLS12"},
	{api, "1.34.3", "--tls-cipher-suites=TLS_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", ""},
	{api, "1.34.3", "--tls-cipher-suites=TLS_AES_128_GCM_SHA25", "error flag-value: did you mean TLS_AES_128_GCM_SHA256?"},
	{api, "1.34.3", "--oidc-client-id=kubernetes", "error flag-missing: --oidc-issuer-url"},
	{api, "1.34.3", "--oidc-client-id=kubernetes | --oidc-issuer-url=login.invalid", "error flag-value: https"},
	{api, "1.34.3", "--encryption-provider-config-automatic-reload=true", "error flag-missing"},
	{api, "1.34.3", "--show-hidden-metrics-for-version=1.32", "error flag-value: 1.33"},
	{api, "1.33.4", "--show-hidden-metrics-for-version=1.32", ""},
	{api, "1.32.3", "--cloud-provider=external", "warning flag-deprecated"},
	{api, "1.33.4", "--cloud-provider=external", "error flag-removed: --cloud-provider was removed in 1.33; delete the flag, or pass --fix to upgrade or lint"},
	{api, "1.34.3", "--insecure-port=0", "error flag-removed: removed in 1.24"},
	{api, "1.34.3", "--apiserver-count=3", "warning flag-deprecated"},
	{api, "1.32.3", "--emulation-forward-compatible", "error flag-unknown: 1.33.4 has it"},
	{api, "1.34.3", "--feature-gates=APIServerIdentiy=true", "error gate-unknown: did you mean APIServerIdentity?"},
	{api, "1.34.3", "--feature-gates=APIServerIdentity", "error flag-value: NAME=true"},
	{api, "1.34.3", "--feature-gates=ValidatingAdmissionPolicy=true", "error gate-removed: removed in 1.32"},
	{api, "1.34.3", "--feature-gates=APIServerTracing=false", "error gate-locked"},
	{api, "1.34.3", "--feature-gates=APIServerTracing=true", "info gate-deprecated"},
	{api, "1.34.3", "--feature-gates=APIServerTracing=false | --emulated-version=1.33", ""},
	{api, "1.34.3", "--emulated-version=1.30", "error flag-value: 1.31 to 1.34"},
	{api, "1.34.3", "--emulated-version=1.33 | --feature-gates=DetectCacheInconsistency=true", "error gate-unknown: newer than 1.33"},
	{api, "1.34.3", "--emulated-version=1.34 | --feature-gates=DetectCacheInconsistency=true", ""},
	{api, "1.34.3", "--emulated-version=1.33 | --runtime-config=resource.k8s.io/v1=true | --runtime-config-emulation-forward-compatible", ""},
	{api, "1.34.3", "--emulation-forward-compatible", "error flag-conflict: older than 1.34"},
	{api, "1.34.3", "--enable-admission-plugins=PodSecurityPolicy", "error admission-plugin-unknown: removed in 1.25"},
	{api, "1.34.3", "--disable-admission-plugins=PersistentVolumeLabel", "error admission-plugin-unknown: removed in 1.31"},
	{api, "1.34.3", "--enable-admission-plugins=NodeRestriction, Priority", `error admission-plugin-unknown: " Priority"`},
	{api, "1.34.3", "--enable-admission-plugins=Priority | --disable-admission-plugins=Priority", "error flag-conflict"},
	{api, "1.34.3", "--runtime-config=settings.k8s.io/v1alpha1=false", "error api-group-unknown"},
	{api, "1.34.3", "--runtime-config=networking.k8s.io/v1alpha1=false", "error api-version-unknown: removed in 1.34"},
	{api, "1.34.3", "--token-auth-file=/etc/kubestep-absent/tokens", "error path-unmounted"},
	{api, "1.34.3", "--token-auth-file=DIR/absent", "error path-missing: not on this node"},
	{api, "1.34.3", "--token-auth-file=DIR", "error path-missing: is a directory"},
	{api, "1.34.3", "--client-ca-file=DIR/sa.key", "error certificate-invalid: no PEM certificate"},

	{api, "1.34.3", auditPolicy + "v1\nkind: Policy\nrules: [{level: Metadata}]", ""},
	{api, "1.34.3", auditPolicy + "v1\nkind: Policy\nrules: [{level: Metadata, user: [a]}]", "warning config-field: did you mean users?"},
	{api, "1.34.3", auditPolicy + "v1beta1\nkind: Policy\nrules: [{level: Metadata}]", "error config-version: convert the file to audit.k8s.io/v1"},
	{api, "1.34.3", auditPolicy + "v1\nkind: Policy\nrules:\n\t- level: Metadata", "error config-invalid: file:4:"},
	{api, "1.34.3", encryption + "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration", ""},
	{api, "1.34.3", encryption + "apiVersion: v1\nkind: EncryptionConfig", ""},
	{api, "1.34.3", encryption + "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfig", "error config-version: EncryptionConfiguration"},
	{api, "1.34.3", encryption + "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nmetadata: {}", "error config-field: metadata"},
	{api, "1.34.3", authorization, ""},
	{api, "1.34.3", authorization + "authorizers: [{type: Node, name: node}]", "error config-field: twice"},
	{api, "1.34.3", "--authorization-mode=RBAC | " + authorization, "error flag-conflict"},
	{api, "1.34.3", authentication + "v1", ""},
	{api, "1.33.4", authentication + "v1", "error config-version: 1.34.0 has it"},
	{api, "1.34.3", "--anonymous-auth=true | " + authentication + "v1", "error flag-conflict"},
	{api, "1.34.3", "--admission-control-config-file=DIR/file\napiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugin: []", "error config-field: did you mean plugins?"},

	{manager, "1.34.3", "--controllers=*,tokencleaner,-ttl | --cloud-provider=external | --cloud-config=/etc/kubestep-absent", "warning path-unmounted"},
	{manager, "1.34.3", "--controllers=*,tokencleanr", "error controller-unknown: did you mean tokencleaner?"},
	{manager, "1.34.3", "--cloud-provider=aws", "error flag-value: external"},
	{manager, "1.34.3", "--leader-elect-resource-lock=endpoints", "error flag-value: leases"},
	{manager, "1.34.3", "--tls-private-key-file=DIR/sa.key", "error flag-missing: --tls-cert-file"},
	{manager, "1.34.3", "--pod-eviction-timeout=1m", "error flag-removed: removed after 1.25, by 1.29"},
	{scheduler, "1.34.3", "--port=0", "error flag-removed: 1.24"},
	{scheduler, "1.34.3", schedulerConfig + "profiles: [{plugins: {score: {disabled: [{name: NodeLabel}], enabled: [{name: ImageLocality}]}}}]", ""},
	{scheduler, "1.34.3", schedulerConfig + "profiles: [{plugins: {score: {enabled: [{name: NodeResourcesLeastAllocated}]}}}]", "error scheduler-plugin-unknown: NodeResourcesFit"},
	{scheduler, "1.34.3", schedulerConfig + "profiles: [{plugins: {filter: {enabled: [{name: EBSLimits}]}}}]", "error scheduler-plugin-unknown: removed in 1.31"},
	{scheduler, "1.34.3", schedulerConfig + "healthzBindAddress: 127.0.0.1:10251", "error config-field"},
	{scheduler, "1.34.3", strings.Replace(schedulerConfig, "/v1", "/v1beta3", 1), "error config-version"},
	{scheduler, "1.34.3", "--config=DIR/file\napiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration", "error config-field: ignores --kubeconfig"},

	{etcd, "3.5.21", "-snapshot-count | 5000 | --experimental-initial-corrupt-check=true | --log-level=INFO", ""},
	{etcd, "3.5.21", "--snapshot_count=5000", "error flag-unknown: did you mean --snapshot-count?"},
	{etcd, "3.5.21", "--feature-gates=InitialCorruptCheck=true", "error flag-unknown: 3.6.5 has it"},
	{etcd, "3.6.5", "--enable-v2=false", "error flag-removed: removed in 3.6"},
	{etcd, "3.6.5", "--experimental-initial-corrupt-check=true", "warning flag-deprecated: InitialCorruptCheck=true"},
	{etcd, "3.6.5", "--experimental-initial-corrupt-check=true | --feature-gates=InitialCorruptCheck=true", "error flag-conflict"},
	{etcd, "3.6.5", "--experimental-compaction-batch-limit=5 | --compaction-batch-limit=5", "error flag-conflict"},
	{etcd, "3.6.5", "--listen-metrics-urls=127.0.0.1:2381", "error flag-value: URLs"},
	{etcd, "3.6.5", "--initial-cluster-state=old", "error flag-value: new, existing"},
	{etcd, "3.6.5", "--cipher-suites=TLS_AES_128_GCM_SHA256,RC4", "error flag-value: RC4"},
	{etcd, "3.7.4", "--experimental-watch-progress-notify-interval=5s", "error flag-removed: --watch-progress-notify-interval"},
	{etcd, "3.7.4", "--feature-gates=InitialCorruptCheck=true | --watch-progress-notify-interval=5s", ""},
}

// catalogCases are for releases that the lab does not have.
var catalogCases = []flagCase{
	{api, "1.29.4", "--feature-gates=ValidatingAdmissionPolicy=true | --runtime-config=admissionregistration.k8s.io/v1beta1=true", ""},
	{api, "1.35.1", "--min-compatibility-version=1.34", ""},
	{api, "1.35.1", "--runtime-config=storagemigration.k8s.io/v1alpha1=true", "error api-version-unknown: removed in 1.35"},
	{api, "1.37.0", "--enable-admission-plugins=JobValidation", "error admission-plugin-unknown: removed in 1.37"},
	{api, "1.37.0", "--feature-gates=HostnameOverride=false", "warning gate-locked"},
	{api, "1.37.0", "--feature-gates=CRDValidationRatcheting=false", "error gate-locked"},
	{api, "1.36.0", encryption + "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration", ""},
	{scheduler, "1.36.0", strings.Replace(schedulerConfig, "/v1", "/v1beta3", 1), "error config-version"},
	{manager, "1.36.0", "--controllers=*,a-newer-controller", "warning controller-unknown"},
	{manager, "1.37.0", "--concurrent-service-syncs=2", "error flag-removed: removed in 1.37"},
	{api, "1.45.0", "--newer=1 | --newest | 2 | --feature-gates=Newer=true", "info version-not-covered: not 1.45"},
	{api, "1.45.0", "\u2014newer=1", "info version-not-covered\nerror flag-spelling"},
}

func TestFlags(t *testing.T) {
	for _, c := range slices.Concat(labCases, startUpCases, lateCases, catalogCases) {
		t.Run(c.name(), func(t *testing.T) {
			dir := t.TempDir()
			expect(t, check(c.manifest(t, dir, c.arguments(t, dir, "http://server.invalid")), lint.Options{Host: os.DirFS("/")}), c.want)
		})
	}
}

// name leaves out what would make the test's directory awkward in a flag.
func (c flagCase) name() string {
	flags, _, _ := strings.Cut(c.flags, "\n")
	return string(c.component) + "-" + strings.Join(strings.FieldsFunc(flags, func(r rune) bool { return r < 'A' || r > 'z' }), "-")
}

// arguments writes the files that they name into dir.
func (c flagCase) arguments(t *testing.T, dir, server string) []string {
	flags, content, _ := strings.Cut(strings.ReplaceAll(c.flags, "DIR", dir), "\n")
	write(t, filepath.Join(dir, "file"), content)
	write(t, filepath.Join(dir, "sa.key"), keyPEM(t, newKey(t)))
	write(t, filepath.Join(dir, "kubeconfig"),
		"{clusters: [{name: a, cluster: {server: '"+server+"'}}], contexts: [{name: a, context: {cluster: a}}], current-context: a}")
	least := map[manifest.Component][]string{
		api: {
			"--etcd-servers=unix://no-etcd:0", "--service-account-issuer=https://issuer.invalid",
			"--service-account-key-file=" + dir + "/sa.key", "--service-account-signing-key-file=" + dir + "/sa.key",
		},
		manager:   {"--kubeconfig=" + dir + "/kubeconfig"},
		scheduler: {"--kubeconfig=" + dir + "/kubeconfig"},
		etcd:      {"--data-dir=" + dir + "/data"},
	}
	return slices.Concat(least[c.component], strings.Split(flags, " | "))
}

func (c flagCase) manifest(t *testing.T, dir string, args []string) manifest.File {
	pod := corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "main", Image: "registry.k8s.io/" + string(c.component) + ":" + c.version, Command: append([]string{string(c.component)}, args...),
			VolumeMounts: []corev1.VolumeMount{{Name: "files", MountPath: dir}},
		}},
		Volumes: []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}}},
	}}
	pod.APIVersion, pod.Kind, pod.Name = "v1", "Pod", string(c.component)
	data, err := json.MarshalIndent(pod, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return manifest.Parse("pod.json", data)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func keyPEM(t *testing.T, key *ecdsa.PrivateKey) string {
	t.Helper()
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}
