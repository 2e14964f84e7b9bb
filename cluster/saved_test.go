package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const savedNodes = `{"items": [{"kind": "Node", "metadata": {"name": "cp1", "labels": {"node-role.kubernetes.io/control-plane": ""}},
	"status": {"nodeInfo": {"kubeletVersion": "v1.33.4+vendor"}}}]}`

func savedPod(namespace, name, image, phase string) string {
	return fmt.Sprintf(`{"items": [{"kind": "Pod", "metadata": {"namespace": %q, "name": %q},
		"spec": {"nodeName": "cp1", "containers": [{"name": "main", "image": %q}]}, "status": {"phase": %q}}]}`, namespace, name, image, phase)
}

func TestReadSaved(t *testing.T) {
	text := savedNodes +
		savedPod("kube-system", "a-second-scheduler-cp1", "r.example/kube-scheduler:v1.30.0", "Running") +
		savedPod("kube-system", "kube-scheduler-cp1", "r.example/kube-scheduler:v1.33.4", "Running") +
		savedPod("tenant", "kube-apiserver-cp1", "r.example/kube-apiserver:v1.29.0", "Running") +
		savedPod("kube-system", "kube-proxy-a", "r.example/kube-proxy:v1.32.0", "Running") +
		savedPod("kube-system", "kube-proxy-b", "r.example/kube-proxy:v1.20.0", "Failed") +
		savedPod("kube-system", "in-step", "r.example/openstack-cloud-controller-manager:v1.33.0", "Running") +
		savedPod("kube-system", "own-numbers", "r.example/hcloud-cloud-controller-manager:v1.26.0", "Running")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	for _, input := range []string{text, utf16} {
		inv, err := ReadSaved(strings.NewReader(input))
		must(t, err)
		var got []string
		for _, m := range inv.Skew().Members {
			got = append(got, fmt.Sprint(m.Component, " ", m.Version))
		}
		if diff := cmp.Diff([]string{
			"cloud-controller-manager 1.33.0", "cloud-controller-manager unknown", "kube-apiserver unknown",
			"kube-proxy 1.32.0", "kube-scheduler 1.33.4", "kubelet 1.33.4+vendor",
		}, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestReadSavedRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "unexpected EOF",
		savedNodes[:len(savedNodes)-2]: "not a JSON list",
		"apiVersion: v1\n":             "not a JSON list",
		"[]":                           `found "[" where "{" belongs`,
		`{"items": []}`:                "lists no node",
	} {
		if _, err := ReadSaved(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
