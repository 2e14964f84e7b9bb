package imagecheck

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
	"kubestep/node/cri"
)

var server = manifest.Parse("/manifests/api.yaml", []byte(`apiVersion: v1
kind: Pod
spec:
  containers:
  - image: vendor.example/kube-apiserver:v1.34.3
    command:
    - kube-apiserver
    - --secure-port=6443
    - --port=0
    - --feature-gates=Known=true,Gone=true
    - --enable-admission-plugins=Foo
    - --oidc-client-id=kubernetes
    - --runtime-config=foo/v1=false # kubestep:ignore image-rejects
    - --etcd-cafile=/pki/ca.crt
    - --config=/config.yaml
`))

// The logs are in the forms that 1.34 and etcd 3.6 write.
func TestReconcile(t *testing.T) {
	failed := func(err string) string {
		return fmt.Sprintf(`E1225 07:59:11.314614       1 run.go:72] "command failed" err=%q`, err)
	}
	catalog := []lint.Finding{
		{Rule: "flag-removed", Severity: lint.Error, File: "api.yaml", Line: 9},
		{Rule: "gate-removed", Severity: lint.Error, File: "api.yaml", Line: 10},
		{Rule: "flag-removed", Severity: lint.Error, File: "other.yaml", Line: 3},
	}
	for name, c := range map[string]struct {
		log      string
		findings []lint.Finding
		want     []string
	}{
		"accepted": {
			failed("failed to create listener: failed to listen on 0.0.0.0:6443: listen tcp 0.0.0.0:6443: socket: operation not permitted"), catalog,
			[]string{"info flag-removed 9", "info gate-removed 10", "error flag-removed 3"},
		},
		"agrees":          {"Error: unknown flag: --port", catalog[:2], []string{"error flag-removed 9", "error gate-removed 10"}},
		"parses, no more": {failed("unrecognized feature gate: Gone"), catalog[:2], []string{"info flag-removed 9", "error gate-removed 10"}},
		"unknown flag":    {"Error: unknown flag: --port", nil, []string{"error image-rejects 9"}},
		"etcd's parser":   {"flag provided but not defined: -port\nUsage:\n  etcd [flags]", nil, []string{"error image-rejects 9"}},
		"bad value":       {`Error: invalid argument "0" for "--port" flag: parse error`, nil, []string{"error image-rejects 9"}},
		"JSON log":        {`{"ts":1,"msg":"command failed","err":"unrecognized feature gate: Gone"}`, nil, []string{"error image-rejects 10"}},
		"several": {
			failed(`[oidc-issuer-url and oidc-client-id must be specified together when any oidc-* flags are set, enable-admission-plugins plugin "Foo" is unknown, unknown api groups foo]`),
			nil, []string{"error image-rejects 12", "error image-rejects 11"},
		},
		"configuration": {failed(`strict decoding error: unknown field "x"`), nil, []string{"error image-rejects 15"}},
		"configuration, explained": {
			failed(`strict decoding error: unknown field "x"`),
			[]lint.Finding{{Rule: "config-field", Severity: lint.Error, Component: manifest.APIServer, File: "/config.yaml", Line: 2}}, []string{"error config-field 2"},
		},
		"caused by isolation": {failed(`--etcd-cafile: open /pki/ca.crt: permission denied`), nil, []string{"warning image-inconclusive 5"}},
		"names no flag":       {"Error: this kube-apiserver image crashes at start", nil, []string{"warning image-inconclusive 5"}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, f := range newVerdict(server, cri.Outcome{Failed: true, Log: strings.Split(c.log, "\n")}).Reconcile(c.findings) {
				got = append(got, fmt.Sprint(f.Severity, " ", f.Rule, " ", f.Line))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
	if got := (Verdict{}).Reconcile(catalog); !slices.Equal(got, catalog) || catalog[0].Severity != lint.Error {
		t.Errorf("a zero verdict returns %v", got)
	}
}

func TestArgumentsLeaveOutWhatIsKnownOnlyAtRunTime(t *testing.T) {
	command := argv.Command{Args: []argv.Word{
		{Text: "--name"}, {Text: "$(NODE)", Opaque: true}, {Text: "--enable-pprof"}, {Text: "--data-dir=$(DIR)", Opaque: true},
	}}
	if got := arguments(manifest.Etcd, command); !slices.Equal(got, []string{"--enable-pprof"}) {
		t.Errorf("got %q", got)
	}
}
