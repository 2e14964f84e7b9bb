package lint_test

import "strings"

const (
	oidc        = "--oidc-client-id=k | --oidc-issuer-url=https://login.invalid"
	nodeRanges  = "--allocate-node-cidrs=true | --cluster-cidr="
	configGroup = "\napiVersion: apiserver.config.k8s.io/"
	providers   = "--encryption-provider-config=DIR/file" + configGroup + "v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n  providers:\n  - "
	admission   = "--admission-control-config-file=DIR/file" + configGroup + "v1\nkind: AdmissionConfiguration\nplugins:\n- "
	podSecurity = admission + "name: PodSecurity\n  configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, "
)

// startUpCases are decided by the validation with which a program starts. They are also put to the real binaries.
var startUpCases = []flagCase{
	{api, "1.34.3", "--oidc-issuer-url=", "error flag-missing: even an empty one"},
	{api, "1.34.3", "--oidc-groups-claim=groups", "error flag-missing: --oidc-issuer-url"},
	{api, "1.34.3", oidc + " | --oidc-signing-algs=ES256,RS256", ""},
	{api, "1.34.3", oidc + "/#x", "error flag-value"},
	{api, "1.34.3", oidc + "/?x=1", "error flag-value"},
	{api, "1.34.3", oidc + " | --oidc-signing-algs=HS256", "error flag-value: HS256"},
	{api, "1.34.3", oidc + " | --oidc-username-claim=", "error flag-value: a claim"},
	{api, "1.34.3", "--oidc-client-id=k | --oidc-issuer-url=https://issuer.invalid", "error flag-conflict: service-account"},
	{api, "1.34.3", "--runtime-config=api/all", "error flag-value"},
	{api, "1.34.3", "--runtime-config=api/all=false", "error flag-value: flowcontrol"},
	{api, "1.34.3", "--service-cluster-ip-range=10.96.0.0/30", "error flag-value: at least 8"},
	{api, "1.34.3", "--service-cluster-ip-range=10.96.0.0/16,10.97.0.0/16", "error flag-value: one for IPv6"},
	{api, "1.34.3", "--service-cluster-ip-range=10.096.0.0/12", ""},
	{api, "1.34.3", "--service-cluster-ip-range=10.0.0.0/8", ""},
	{api, "1.32.3", "--service-cluster-ip-range=10.0.0.0/8", "error flag-value: at most /12"},
	{api, "1.34.3", "--advertise-address=192.0.2.1 | --service-cluster-ip-range=fd00::/112,10.96.0.0/12", "error flag-conflict: IP families"},
	{api, "1.34.3", "--service-node-port-range=32767-30000", "error flag-value"},
	{api, "1.34.3", "--kubernetes-service-node-port=443", "error flag-conflict: outside the range"},
	{api, "1.34.3", "--audit-log-mode=batch | --audit-log-batch-max-size=0 | " + auditPolicy + "v1\nkind: Policy\nrules: [{level: None}]", "error flag-value: above 0"},
	{api, "1.34.3", "--goaway-chance=0.1", "error flag-value: 0.02"},
	{api, "1.34.3", "--goaway-chance=0.02 | --tls-cipher-suites= | --requestheader-uid-headers=", ""},
	{api, "1.34.3", "--request-timeout=-1s", "error flag-value: negative"},
	{api, "1.34.3", "--max-requests-inflight=0 | --max-mutating-requests-inflight=0", "error flag-conflict"},
	{api, "1.34.3", "--service-account-max-token-expiration=30m", "error flag-value: at least 1h"},
	{api, "1.34.3", "--etcd-servers-overrides=events=https://127.0.0.1:2379", "error flag-value: GROUP/RESOURCE#URL"},
	{api, "1.34.3", "--cors-allowed-origins=*", "error flag-value: regular expression"},
	{api, "1.34.3", `--cors-allowed-origins=//example\.com$`, ""},
	{api, "1.34.3", "--strict-transport-security-directives=maxage=1", "error flag-value"},
	{api, "1.34.3", "--logging-format=json | --vmodule=httplog=3", "error flag-conflict"},
	{api, "1.34.3", "--requestheader-uid-headers=X-User-Id", "error flag-value: X-Remote-Uid"},
	{api, "1.34.3", "--enable-admission-plugins=ImagePolicyWebhook", "error flag-missing: --admission-control-config-file"},

	{api, "1.34.3", auditPolicy + "v1\nkind: Policy\nrules: [{level: metadata}]", "error config-value: file:3:"},
	{api, "1.34.3", auditPolicy + "v1\nkind: Policy", "error config-value: at least one rule"},
	{api, "1.34.3", providers + "aescbc: {keys: [{name: a, secret: c2hvcnQ=}]}", "error config-value: expected length"},
	{api, "1.34.3", providers + "kms: {name: a, endpoint: 'unix:///@kms'}", "error config-value: KMSv1"},
	{api, "1.34.3", authentication + "v1\njwt: [{issuer: {url: 'https://a.invalid', audiences: [k]}, claimMappings: {username: {claim: sub}}}]", "error config-value: prefix"},
	{api, "1.34.3", authentication + "v1\njwt: [{issuer: {url: 'https://a.invalid', audiences: [k]}, claimMappings: {username: {expression: claims.sub}}}]", ""},
	{api, "1.34.3", authentication + "v1\njwt: [{issuer: {url: 'https://a.invalid', audiences: [k]}, claimMappings: {username: {expression: 'claims.('}}}]", "error config-value: compilation failed"},
	{api, "1.34.3", strings.Replace(authorization, ", name: rbac", "", 1), "error config-value: authorizers[0].name"},
	{api, "1.34.3", "--tracing-config-file=DIR/file" + configGroup + "v1beta1\nkind: TracingConfiguration\nsamplingRatePerMillion: 2000000", "error config-value: one million"},
	{api, "1.34.3", "--egress-selector-config-file=DIR/file\napiVersion: apiserver.k8s.io/v1beta1\nkind: EgressSelectorConfiguration\negressSelections: [{name: nodes, connection: {proxyProtocol: Direct}}]", "error config-value: nodes"},
	{api, "1.34.3", podSecurity + "defaults: {enforce: baseline}}", ""},
	{api, "1.34.3", podSecurity + "defaults: {enforce: Baseline}}", "error config-value: enforce"},

	{manager, "1.34.3", "--concurrent-horizontal-pod-autoscaler-syncs=0", "error flag-value: at least 1"},
	{manager, "1.34.3", "--max-endpoints-per-slice=1001", "error flag-value: 1 to 1000"},
	{manager, "1.34.3", "--controllers=*,-csrsigning | --cluster-signing-cert-file=DIR/absent | --cluster-signing-key-file=DIR/absent", ""},
	{etcd, "3.6.5", "--heartbeat-interval=500", "error flag-conflict: 5 times"},
	{etcd, "3.6.5", "--heartbeat-interval=500 | --election-timeout=2500 | --auto-compaction-retention=", ""},
	{etcd, "3.6.5", "--auto-compaction-retention=1d", "error flag-value: a duration"},
	{etcd, "3.6.5", "--tls-min-version=TLS1.3 | --cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "error flag-conflict"},
}

// lateCases fail only in a whole control plane. TestLintAgreesWithTheRehearsal in e2e tries such cases on a node.
var lateCases = []flagCase{
	{api, "1.34.3", "--emulated-version=1.33 | --runtime-config=resource.k8s.io/v1=true", "error api-version-unknown: newer than 1.33"},
	{api, "1.34.3", "--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "error flag-value: HTTP/2"},
	{api, "1.34.3", "--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 | --tls-min-version=VersionTLS13", ""},
	{api, "1.33.4", "--feature-gates=MutatingAdmissionPolicy=true | --runtime-config=admissionregistration.k8s.io/v1alpha1=true", ""},
	{api, "1.34.3", "--feature-gates=MutatingAdmissionPolicy=true | --runtime-config=admissionregistration.k8s.io/v1alpha1=true", "error gate-requirement: v1beta1=true"},
	{api, "1.34.3", "--feature-gates=MutatingAdmissionPolicy=true | --runtime-config=api/beta=true", ""},
	{api, "1.35.0", "--feature-gates=PodLevelResources=false", ""},
	{api, "1.36.0", "--feature-gates=PodLevelResources=false", "error gate-requirement: InPlacePodLevelResourcesVerticalScaling=false"},
	{api, "1.36.0", "--feature-gates=PodLevelResources=false,InPlacePodLevelResourcesVerticalScaling=false", ""},
	{manager, "1.34.3", "--leader-elect-renew-deadline=30s", "error flag-conflict: 15 s"},
	{manager, "1.34.3", "--leader-elect-renew-deadline=30s | --leader-elect=false", ""},
	{scheduler, "1.34.3", "--leader-elect-retry-period=9s", "error flag-conflict: 1.2 times"},
	{manager, "1.34.3", nodeRanges + "10.244.0.0", "error flag-value: 10.244.0.0/16"},
	{manager, "1.34.3", nodeRanges + "10.244.0.0/16,fd00::/56 | --node-cidr-mask-size=24", "error flag-conflict: --node-cidr-mask-size-ipv4"},
	{manager, "1.34.3", nodeRanges + "10.244.0.0/16,fd00::/56 | --node-cidr-mask-size-ipv4=24", ""},
	{manager, "1.34.3", nodeRanges + "10.244.0.0/25", "error flag-conflict: at least 25"},
	{manager, "1.34.3", nodeRanges + "fd00::/40", "error flag-conflict: at most 56"},
	{etcd, "3.6.5", "--listen-client-urls=http://0.0.0.0:2379 | --advertise-client-urls=http://a:2379 | --listen-metrics-urls=http://127.0.0.1:2379", "error flag-conflict: already listens"},
	{etcd, "3.6.5", "--listen-peer-urls=http://etcd.example:2380", "error flag-value: IP addresses"},
	{etcd, "3.6.5", "--listen-peer-urls=https://127.0.0.1:2380 | --peer-key-file=DIR/sa.key", "error flag-missing: --peer-cert-file"},
}
