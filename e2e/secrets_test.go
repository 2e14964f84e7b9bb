//go:build e2e

package e2e_test

import (
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestNoSecretInAnyOutput plants a marker in a variable, a flag and two files, and searches all that kubestep prints.
func TestNoSecretInAnyOutput(t *testing.T) {
	const marker, tokens = "PLANTEDSECRET", extraDir + "tokens.csv"
	cluster := lab.Start(t, oneNode)
	node := cluster.Nodes[0]
	node.WriteFile(tokens, marker+"1,user,1\n")
	node.WriteFile("/root/tokens.csv", marker+"1,user,1\n"+marker+"2,other,2\n")
	node.WriteFile(encryptionConfig, encryptionWith("old"))
	node.WriteFile("/root/encryption.yaml", encryptionWith("old", "new"))
	withFlags(node, apiServer, "--token-auth-file="+tokens, "--encryption-provider-config="+encryptionConfig)
	node.Replace(editedManifest, "    image: ", "    env:\n    - name: PROXY\n      value: "+marker+"3\n    image: ")
	node.WriteFile("/root/pod.yaml", doctorIdlePod("other", "--db-password="+marker+"4"))
	node.WriteFile("/root/task.json", `{"to": "1.34.3", "_ansible_check_mode": true, "_ansible_diff": true}`)
	cluster.Image("registry.k8s.io/kube-apiserver:v1.34.9", lab.Crash)

	output := node.MustSh(`exec 2>&1; cd /root; run() { kubestep "$@" --yes --settle=0s --verbose; }
		for format in text json; do kubestep apply edited.yaml --dry-run -o $format; kubestep apply pod.yaml --dry-run -o $format; done
		run apply edited.yaml
		for format in text json diff; do kubestep plan --to 1.34.3 -o $format; done
		kubestep /root/task.json
		cp -r /etc/kubernetes/manifests copy; kubestep plan --to 1.34.3 -o diff | patch -d copy -p1; grep -q v1.34.3 copy/kube-apiserver.yaml
		run apply --file ` + tokens + `=tokens.csv --file ` + encryptionConfig + `=encryption.yaml -o json
		run upgrade --to 1.34.9 --component kube-apiserver || test $? = 3
		run upgrade --to 1.34.9 --component kube-apiserver --rehearse=false || test $? = 4
		run upgrade --to 1.34.3 --component kube-apiserver --detach
		until kubestep history -o json | grep -c '"outcome": "done"' | grep -qx 3; do sleep 1; ((++waited < 120)); done
		for format in text json; do
			for command in lint status doctor history "history 1" "history 2" "history 3"; do kubestep $command -o $format || true; done
		done
		journalctl -o export -t kubestep; journalctl -o export -u 'kubestep*'; cat /var/lib/kubestep/runs/*/*.log`)
	for _, secret := range []string{marker, secretOfKey("old"), secretOfKey("new")} {
		for line := range strings.Lines(output) {
			if strings.Contains(line, secret) {
				t.Errorf("a secret is shown: %s", line)
			}
		}
	}
	for _, shown := range []string{"name: PROXY", "--db-password=", "before_header", "name: old"} {
		if !strings.Contains(output, shown) {
			t.Errorf("the output lacks %q, so it does not cover that place:\n%s", shown, output)
		}
	}
}
