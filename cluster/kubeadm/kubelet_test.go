package kubeadm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPlanKubeletChange(t *testing.T) {
	for _, test := range []struct {
		name, onNode, inCluster string
		patches                 map[string]string
		reset                   bool
		kept, after             string
	}{
		{name: "no edit", onNode: "{maxPods: 110, syncFrequency: 0s}", inCluster: "{maxPods: 110}", after: `{"maxPods":110}`},
		{name: "added values", onNode: "{maxPods: 250, failSwapOn: false}", inCluster: "{port: 1}",
			kept: "failSwapOn maxPods", after: `{"failSwapOn":false,"maxPods":250,"port":1}`},
		{name: "a value in a map", onNode: "{evictionHard: {a: 1%, b: 2%}}", inCluster: "{evictionHard: {a: 5%, b: 2%, c: 3%}}",
			kept: "evictionHard.a", after: `{"evictionHard":{"a":"1%","b":"2%","c":"3%"}}`},
		{name: "a list", onNode: "{clusterDNS: [a, b]}", inCluster: "{clusterDNS: [c]}", kept: "clusterDNS", after: `{"clusterDNS":["a","b"]}`},
		{name: "emptied values", onNode: `{resolvConf: "", clusterDomain: ""}`, inCluster: "{clusterDomain: local}",
			kept: "clusterDomain resolvConf", after: `{"clusterDomain":"","resolvConf":""}`},
		{name: "CRLF and a byte order mark", onNode: "\ufeffmaxPods: 250\r\nport: 1\r\n", inCluster: "port: 1",
			kept: "maxPods", after: `{"maxPods":250,"port":1}`},
		{name: "a reset keeps the node's runtime", onNode: "{maxPods: 250, containerRuntimeEndpoint: x}", inCluster: "{port: 1}",
			reset: true, after: `{"containerRuntimeEndpoint":"x","port":1}`},
		{name: "the operator's patches win", onNode: "{maxPods: 250, port: 2, a: 1}", inCluster: "{port: 1}",
			patches: map[string]string{
				"kubeletconfiguration0.yaml":      "maxPods: 200\n---\nb: 2",
				"kubeletconfiguration1+json.json": `[{"op": "replace", "path": "/port", "value": 3}]`,
				"etcd.yaml":                       "maxPods: 1",
			}, kept: "a", after: `{"a":1,"b":2,"maxPods":200,"port":3}`},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range test.patches {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			change, err := PlanKubeletChange([]byte(test.onNode), []byte(test.inCluster), dir, test.reset)
			kept, after := strings.Join(change.HandSet.Names(), " "), string(change.After.encode())
			if err != nil || kept != test.kept || after != test.after {
				t.Errorf("it keeps %q and writes %s (%v); want %q and %s", kept, after, err, test.kept, test.after)
			}
		})
	}
}

func TestPlanKubeletChangeNamesWhatItCannotRead(t *testing.T) {
	for want, texts := range map[string][3]string{
		KubeletConfigPath: {"a: [", "", ""}, "kubelet-config": {"", "[]", ""}, "--patches": {"", "", "/no/such/directory"},
	} {
		_, err := PlanKubeletChange([]byte(texts[0]), []byte(texts[1]), texts[2], false)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}
