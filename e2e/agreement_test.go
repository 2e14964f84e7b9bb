//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestLintAgreesWithTheRehearsal takes faults that show only in a whole control plane. Offline lint and the rehearsal
// must each find the fault alone, and the manifest that lint's hint leads to must pass both.
func TestLintAgreesWithTheRehearsal(t *testing.T) {
	const (
		ciphers = "--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
		ranges  = "--allocate-node-cidrs=true --cluster-cidr=10.244.0.0"
		gate    = "--feature-gates=MutatingAdmissionPolicy=true"
		config  = "--authentication-config=" + extraDir + "anonymous.yaml"
		metrics = "--listen-metrics-urls=http://127.0.0.1:2381"
	)
	node := lab.Start(t, oneNode).Nodes[0]
	node.WriteFile(extraDir+"anonymous.yaml", "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n"+
		"anonymous: {enabled: true, conditions: [{path: /livez}, {path: /readyz}]}\n")
	for _, c := range []struct{ name, component, flags, hint, mended string }{
		{"anonymous", apiServer, "--anonymous-auth=false " + config, "delete --anonymous-auth", config},
		{"always allow", apiServer, "--authorization-mode=AlwaysAllow", "Node,RBAC", "--authorization-mode=Node,RBAC"},
		{"no RBAC", apiServer, "--authorization-mode=Node", "add RBAC", ""},
		{"ciphers", apiServer, ciphers, "add TLS_ECDHE_RSA_WITH_AES_128", ciphers + ",TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"},
		{"gate and API", apiServer, gate, "v1beta1=true", gate + " --runtime-config=admissionregistration.k8s.io/v1beta1=true"},
		{"certificate gate", apiServer, "--feature-gates=PodCertificateRequest=true", "v1alpha1=true",
			"--feature-gates=PodCertificateRequest=true --runtime-config=certificates.k8s.io/v1alpha1=true"},
		{"storage gate", apiServer, "--feature-gates=StorageVersionAPI=true", "v1alpha1=true",
			"--feature-gates=StorageVersionAPI=true --runtime-config=internal.apiserver.k8s.io/v1alpha1=true"},
		{"no API", apiServer, "--runtime-config=coordination.k8s.io/v1=false", "api/beta=false", "--runtime-config=api/beta=false"},
		{"mask", controllerManager, ranges + "/16,fd00::/56 --node-cidr-mask-size=24", "--node-cidr-mask-size-ipv4",
			ranges + "/16,fd00::/56 --node-cidr-mask-size-ipv4=24"},
		{"small range", controllerManager, ranges + "/25", "at least 25", ranges + "/25 --node-cidr-mask-size-ipv4=25"},
		{"range typo", controllerManager, ranges, "", ranges + "/16"},
		{"deadline", scheduler, "--leader-elect-renew-deadline=30s", "lengthen the lease",
			"--leader-elect-renew-deadline=30s --leader-elect-lease-duration=40s"},
		{"listeners", "etcd", metrics + ",http://127.0.0.1:2379", "its own port", metrics + ",http://127.0.0.1:2382"},
		{"certificate", "etcd", "--cert-file", "add the flag", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			node := node.With(t)
			edited := withFlags(node, c.component, strings.Fields(c.flags)...)
			offline := readAnswer(t, node.Kubestep("lint", "--offline", "--root=/", "-o", "json", edited), exitRefused).says(c.hint)
			args := []string{"lint", "-o", "json", edited}
			readAnswer(t, node.Kubestep(slices.Concat(args, skipping(offline))...), exitRefused).finds("error", "image-rejects")
			if c.mended != "" {
				withFlags(node, c.component, strings.Fields(c.mended)...)
				for _, f := range readAnswer(t, node.Kubestep(args...), exitDone).Findings {
					if f.Rule != "not-rehearsed" {
						t.Errorf("the hint leads to %+v", f)
					}
				}
			}
		})
	}
}

// skipping returns the flags that skip every rule in an answer.
func skipping(a answer) (flags []string) {
	for _, f := range a.Findings {
		flags = append(flags, "--skip-check="+f.Rule)
	}
	return flags
}
