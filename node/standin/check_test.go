package standin

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func TestCheck(t *testing.T) {
	const mebibyte = 1 << 20
	roomy := Facts{AvailableMemory: 700 * mebibyte, APIServerMemory: 400 * mebibyte}
	type changes = []change
	encrypted := flags("--encryption-provider-config=/enc/config.yaml")
	for name, test := range map[string]struct {
		both, before, after changes
		facts               func(*Facts)
		want, says          string
	}{
		"a patch":         {after: changes{tag("v1.34.3")}},
		"a harmless flag": {after: changes{flags("--max-requests-inflight=800", "--bind-address=0.0.0.0", "--etcd-prefix=/registry")}},
		"no version":      {after: changes{tag("latest")}},

		"no BPF":         {facts: func(f *Facts) { f.Steering = errors.New("old kernel") }, want: "error stand-in-steering", says: "old kernel"},
		"little memory":  {facts: func(f *Facts) { f.AvailableMemory-- }, want: "error stand-in-memory", says: "700 MiB"},
		"unknown memory": {facts: func(f *Facts) { f.APIServerMemory = 0 }, want: "error stand-in-memory", says: "could not be measured"},
		"a new key":      {facts: func(f *Facts) { f.EncryptionEdited = true }, want: "error stand-in-encryption"},

		"pod network": {
			before: changes{func(pod *corev1.Pod, _ *corev1.Container) { pod.Spec.HostNetwork = false }},
			want:   "error stand-in-manifest", says: "host's network",
		},
		"a script before": {before: changes{merged(t, `command: [sh, -c, kube-apiserver -v=2]`)}, want: "error stand-in-manifest"},
		"a foreign probe": {after: changes{merged(t, `startupProbe: {httpGet: {port: 80}}`)}, want: "error stand-in-manifest"},
		"sidecars":        {both: changes{sidecars}, want: "error stand-in-sidecar", says: "tunnel and kms"},

		"another port": {
			after: changes{flags("--secure-port=443"), merged(t, `ports: [{name: probe-port, containerPort: 443}]`)},
			want:  "error stand-in-conflict", says: `--secure-port changes from "6443" to "443"`,
		},
		"another address":   {after: changes{flags("--bind-address=192.0.2.10")}, want: "error stand-in-conflict"},
		"another etcd":      {before: changes{flags("--etcd-servers=a", "--etcd-servers=z")}, after: changes{flags("--etcd-servers=b", "--etcd-servers=z")}, want: "error stand-in-conflict"},
		"etcd reordered":    {before: changes{flags("--etcd-servers=a,b")}, after: changes{flags("--etcd-servers=b", "--etcd-servers=a")}},
		"encryption begins": {after: changes{encrypted}, want: "error stand-in-conflict", says: "cannot decrypt"},
		"other keys at the same path": {
			both: changes{encrypted}, before: changes{mounted("/old", "/enc")}, after: changes{mounted("/new", "/enc")},
			want: "error stand-in-conflict", says: "/new/config.yaml",
		},

		"a minor":      {before: changes{tag("v1.33.4")}, want: "info stand-in-minor", says: "1.33 and 1.34"},
		"a minor back": {after: changes{tag("v1.33.4")}, want: "info stand-in-minor"},
		"two minors":   {before: changes{tag("v1.32.3")}, want: "error stand-in-conflict"},
		"a minor with storage versions": {
			both: changes{flags("--feature-gates=A=false,StorageVersionAPI=true")}, before: changes{tag("v1.33.4")},
			want: "error stand-in-conflict", says: "StorageVersionAPI",
		},
		"a minor with every alpha but that": {
			both: changes{flags("--feature-gates=StorageVersionAPI=false,AllAlpha=true")}, before: changes{tag("v1.33.4")},
			want: "info stand-in-minor",
		},

		"audit on the node": {
			both: changes{mounted("/var/log", "/l"), flags("--audit-log-path=/l/audit.log")},
			want: "info stand-in-audit-log", says: "/var/log/audit.stand-in.log",
		},
		"audit to stdout":  {both: changes{flags("--audit-log-path=-")}, want: "warning stand-in-audit-log"},
		"audit in the pod": {both: changes{flags("--audit-log-path=/tmp/audit.log")}, want: "warning stand-in-audit-log"},
		"one address":      {both: changes{flags("--bind-address=192.0.2.10")}},
		"peers":            {both: changes{flags("--peer-ca-file=/ca")}, want: "warning stand-in-gap"},
		"told to wait":     {before: changes{flags("--shutdown-send-retry-after")}, want: "warning stand-in-gap"},
	} {
		t.Run(name, func(t *testing.T) {
			facts := roomy
			if test.facts != nil {
				test.facts(&facts)
			}
			var got []string
			before, after := apiServer(t, append(test.before, test.both...)...), apiServer(t, append(test.after, test.both...)...)
			for _, f := range append(Check(before, after), CheckNode(before, facts)...) {
				got = append(got, fmt.Sprint(f.Severity, " ", f.Rule))
				_, err := rulebook.Lookup(f.Rule)
				if err != nil || !strings.Contains(f.Message, test.says) || f.File != "kube-apiserver.yaml" || f.Severity == lint.Error && f.Hint == "" {
					t.Errorf("got %+v, want a known rule, a file, a hint and %q", f, test.says)
				}
			}
			if strings.Join(got, ", ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}

	if findings := Check(apiServer(t), manifest.Parse("x.yaml", []byte("{"))); len(findings) != 1 || findings[0].Rule != ruleManifest {
		t.Errorf("for a file that cannot be parsed, got %v", findings)
	}
}
