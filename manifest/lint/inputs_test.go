package lint_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func TestInputs(t *testing.T) {
	host := fstest.MapFS{
		"node/admission.yaml": {Data: []byte("plugins: [{name: A, path: plugin.yaml}]")},
		"node/plugin.yaml":    {Data: []byte("kubeConfigFile: /pod/webhook.conf\npath: /pod/admission.yaml")},
		"node/vip.conf":       {},
	}
	for _, test := range []struct{ command, mount, want string }{
		{"kube-apiserver, --audit-policy-file=/pod/missing.yaml, --audit-log-path=/pod/log, --client-ca-file=/unmounted", "", "/node/missing.yaml"},
		{"kube-apiserver, --admission-control-config-file=/pod/admission.yaml", "", "/node/admission.yaml /node/plugin.yaml /node/webhook.conf"},
		{"etcd, --data-dir=/pod/data, --cert-file=/pod/server.crt", "", "/node/server.crt"},
		{"kube-vip, --config=/pod/vip.conf, --dir=/pod", "readOnly: true", "/node/vip.conf"},
		{"kube-vip, --state=/pod/vip.conf", "", ""},
	} {
		name, _, _ := strings.Cut(test.command, ",")
		file := manifest.Parse(name+".yaml", fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  containers: [{name: %[1]s, image: a, command: [%s], volumeMounts: [{name: v, mountPath: /pod, %s}]}]
  volumes: [{name: v, hostPath: {path: /node}}]`, name, test.command, test.mount))
		var got []string
		for _, input := range lint.Inputs(file, host) {
			got = append(got, input.OnNode)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", test.command, got, test.want)
		}
	}
}
