//go:build e2e

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

func TestPatchesAndKubeadmDefaults(t *testing.T) {
	const dir, config = "/etc/kubernetes/patches", "/var/lib/kubelet/config.yaml"
	cluster := lab.Start(t, olderNode)
	node := cluster.Nodes[0]
	cluster.Image("registry.k8s.io/etcd:3.6.4-0", "etcd:3.6.5-0") // kubeadm's preflight wants its own choice
	edits := map[string][]string{
		scheduler: {
			"    - --leader-elect=true\n", "    - --profiling=false # asked for by the audit\n",
			"--bind-address=127.0.0.1", "--bind-address=0.0.0.0",
			"    image:", "    env:\n    - {name: TOKEN, value: hunter2}\n    image:",
			"cpu: 100m", "cpu: 150m",
			"failureThreshold: 8", "failureThreshold: 80",
			"    volumeMounts:\n", "    volumeMounts:\n    - {name: srv, mountPath: /srv}\n",
			"  volumes:\n", "  volumes:\n  - {name: srv, hostPath: {path: /srv}}\n",
			"  hostNetwork:", "  - {name: sidecar, image: \"registry.k8s.io/pause:3.10\", resources: {}}\n  hostNetwork:",
		},
		controllerManager: {"port: 10257\n        scheme: HTTPS\n      initialDelaySeconds: 10\n      periodSeconds: 10\n      timeoutSeconds: 15\n    name",
			"port: https\n        scheme: HTTPS\n      initialDelaySeconds: 10\n      periodSeconds: 10\n      timeoutSeconds: 15\n" +
				"    ports:\n    - {name: https, containerPort: 10257}\n    name"},
	}
	original := node.ReadFile(lab.Manifest(controllerManager))
	for component, replacements := range edits {
		node.WriteFile("/root/new.yaml", node.ReadFile(lab.Manifest(component)))
		for i := 0; i < len(replacements); i += 2 {
			node.Replace("/root/new.yaml", replacements[i], replacements[i+1])
		}
		change(t, node, exitDone, "apply", "/root/new.yaml", unrehearsed)
	}
	upgrade := []string{"upgrade", "--to=1.34.0", kubeadmFlag("1.34.0"), withoutStandIn}
	change(t, node, exitRefused, append(upgrade, "--kubeadm-defaults")...).finds("error", "kubeadm-defaults-conflict").
		says(`livenessProbe.httpGet.port is \"https\"`)
	node.WriteFile("/root/new.yaml", original)
	change(t, node, exitDone, "apply", "/root/new.yaml", unrehearsed)
	node.WriteFile(config, node.ReadFile(config)+"maxPods: 250\n")

	wantWarnings := func(want int) {
		t.Helper()
		if text := node.Kubestep("status").Stdout; strings.Count(text, "[kubeadm-") != want || strings.Count(text, "kubestep patches") != want {
			t.Errorf("want %d findings that name the command:\n%s", want, text)
		}
	}
	wantWarnings(1)
	readAnswer(t, node.Kubestep("patches", "/etc/kubernetes", "-o", "json"), exitRefused).says("holds the manifests")
	patches := []string{"patches", dir, kubeadmFlag("1.33.4"), kubeadmFlag("1.34.0")}
	node.MustSh("kubestep " + strings.Join(patches, " ") + " --dry-run; test ! -e " + dir)
	text := node.Must(append([]string{"kubestep"}, patches...)...)
	t.Log(text, node.MustSh("tail -n +1 "+dir+"/*"))
	if strings.Contains(text, "hunter2") || readAnswer(t, node.Kubestep(append(patches, "-o", "json")...), exitDone).Changed {
		t.Errorf("a secret is shown, or a second run changes something")
	}
	node.MustSh(`test -z "$(find ` + dir + ` -perm /077)"; ! kubectl get configmaps,nodes -A -o yaml | grep hunter2`)
	wantWarnings(0)

	change(t, node, exitRefused, "upgrade", "--to=1.34.0", "--kubeadm-defaults").finds("error", "kubeadm-unusable")
	change(t, node, exitDone, append(upgrade, "--dry-run")...).finds("info", "kubeadm-defaults")
	change(t, node, exitDone, append(upgrade, "--kubeadm-defaults", "--etcd=auto")...).says("+        port: probe-port")
	node.MustSh("grep 'asked for by the audit' " + lab.Manifest(scheduler))
	node.MustSh("mkdir /root/merged; cp /etc/kubernetes/manifests/* /root/merged")
	wantWarnings(1) // the scheduler's manifest is no longer the one that the patches were proved for

	// The patches were written for 1.33, and kubeadm 1.34 now writes every file again.
	node.Must("systemctl", "restart", "kubelet")
	node.Must(lab.KubeProgram(t, "1.34.0", "kubeadm"), "upgrade", "node", "--patches", dir, "--certificate-renewal=false", "--etcd-upgrade=false")
	node.MustSh("grep -x 'maxPods: 250' " + config)
	asPod := "kubectl create --dry-run=client -o json -f %s | jq -S '.spec.containers[].command |= (. // [] | sort)'"
	for _, component := range []string{apiServer, controllerManager, scheduler} {
		node.MustSh(fmt.Sprintf("diff <("+asPod+") <("+asPod+")", "/root/merged/"+component+".yaml", lab.Manifest(component)))
	}
	node.MustSh("cmp /root/merged/kube-apiserver.yaml " + lab.Manifest(apiServer) + "; ! grep 'by the audit' " + lab.Manifest(scheduler))
}
