//go:build integration

package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/cluster/clustertest"
	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/manifest"
)

const workers = 7

// halfway is a cluster in the middle of an upgrade: cp1 is at 1.34, and cp2 still at 1.33.
type halfway struct {
	*clustertest.Cluster
	second *clustertest.APIServer
	client *Client
}

func TestCluster(t *testing.T) {
	t.Parallel()
	api := clustertest.Start(t, "1.34", "--runtime-config=storage.k8s.io/v1beta1=true")
	second := api.AddServer("1.33")
	api.AddControlPlane("cp1", api.Server)
	api.AddControlPlane("cp2", second)
	api.AddWorkers("worker", workers, "1.31.0")
	for _, test := range []struct {
		name string
		run  func(*testing.T, halfway)
	}{
		{"inventory", testInventory},
		{"saved output", testSavedOutput},
		{"kubeadm-config", testConfig},
		{"checks", testChecks},
		{"finish", testFinish},
		{"a stale mirror pod", testStaleMirror},
		{"failover", testFailover},
	} {
		t.Run(test.name, func(t *testing.T) {
			client := connect(t, Options{Kubeconfig: api.Kubeconfig})
			client.pageSize = 3
			test.run(t, halfway{api.With(t), second, client})
		})
	}
}

func (h halfway) inventory(t *testing.T) *Inventory {
	t.Helper()
	inv, err := h.client.Inventory(t.Context())
	must(t, err)
	return inv
}

func testInventory(t *testing.T, h halfway) {
	inv := h.inventory(t)
	if len(inv.Nodes) != workers+2 || len(inv.Of(skew.KubeProxy)) != workers || len(inv.ControlPlane()) != 2 || len(inv.Of(manifest.Etcd)) != 2 {
		t.Errorf("got %d nodes and %d instances", len(inv.Nodes), len(inv.Instances))
	}
	for i, want := range []*clustertest.APIServer{h.Server, h.second} {
		got := inv.Of(manifest.APIServer)[i]
		if got.Version.String() != want.Version || got.URL != want.URL || got.Source != FromServer || !got.Ready || got.Problem != "" || !got.Emulated.IsZero() {
			t.Errorf("got %+v at %s, from %s, with the problem %q", got.Member, got.URL, got.Source, got.Problem)
		}
	}
	if inv.LastToReach("cp1", manifest.APIServer, v(h.Server.Version)) || !inv.LastToReach("cp2", manifest.APIServer, v(h.Server.Version)) {
		t.Error("cp2, and only cp2, is the last to be upgraded")
	}
	wantRules(t, inv.ConfigFindings(), ruleConfigMissing)
}

func testSavedOutput(t *testing.T, h halfway) {
	saved, err := ReadSaved(strings.NewReader(h.Kubectl("get", "nodes,pods", "-A", "-o", "json")))
	must(t, err)
	live := h.inventory(t).Skew().Members
	if got := saved.Skew().Members; !slices.EqualFunc(live, got, func(a, b skew.Member) bool {
		return a.Node == b.Node && a.Component == b.Component && a.Version.Compare(b.Version) == 0
	}) {
		t.Error(cmp.Diff(live, got))
	}
}

func testConfig(t *testing.T, h halfway) {
	const text = "clusterName: a\nkind: ClusterConfiguration\nkubernetesVersion: v1.32.3\n"
	h.SetKubeadmConfig(text)
	change, _ := h.inventory(t).Config.Change(kubeadm.KubernetesVersion, "v1.33.4")
	h.Do(http.MethodPatch, configPath, `{"data": {"ClusterConfiguration": `+fmt.Sprintf("%q", strings.Replace(text, ": a", ": b", 1))+`}}`)
	for _, step := range []struct {
		change  kubeadm.Change
		changed bool
	}{{change, true}, {change, false}, {change.Undo(), true}} {
		changed, err := h.client.SetConfig(t.Context(), step.change)
		must(t, err)
		if config := h.inventory(t).Config; changed != step.changed || config.KubernetesVersion != step.change.To || config.ClusterName != "b" {
			t.Errorf("after %+v: changed is %v, and the cluster has %+v", step, changed, config)
		}
	}
}

func testChecks(t *testing.T, h halfway) {
	h.Do(http.MethodGet, "/apis/storage.k8s.io/v1beta1/volumeattributesclasses", "") // served until 1.37
	h.Do(http.MethodPost, "/apis/storage.k8s.io/v1/csidrivers", `{"metadata": {"name": "disk.example"}}`)
	h.Do(http.MethodPost, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", `{"metadata": {"name": "policy"}}`)
	h.Do(http.MethodPost, "/apis/apps/v1/namespaces/kube-system/daemonsets", `{"metadata": {"name": "net"}, "spec": {
		"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": {
		"containers": [{"name": "net", "image": "net:v2"}], "volumes": [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}]}}}}`)
	inv := h.inventory(t)
	check := func(node, from, to string) (messages []string) {
		for _, f := range h.client.Check(t.Context(), inv, node, v(from), v(to)) {
			if f.Rule != ruleEndOfLife && f.Rule != ruleConfigMissing { // the calendar and other tests decide these
				messages = append(messages, f.Message)
			}
		}
		return messages
	}
	addons := []string{"network add-ons: kube-system/net (net:v2)", "storage drivers: disk.example", "admission webhooks: policy"}
	removed := "something still requests storage.k8s.io/v1beta1 volumeattributesclasses, which is not served from 1.37"
	for _, test := range []struct{ got, want []string }{
		{check("cp1", "1.33.1", "1.33.4"), nil},
		{check("cp1", "1.33.4", "1.34.0"), addons},
		{check("cp1", "1.36.0", "1.37.0"), append([]string{removed}, addons...)},
		{check("stranger", "1.33.1", "1.33.4"), []string{`the cluster has no node called "stranger"`}},
	} {
		if diff := cmp.Diff(test.want, test.got); diff != "" {
			t.Error(diff)
		}
	}
}

// A script stands in for kubeadm, which would rewrite this machine's kubelet configuration.
func testFinish(t *testing.T, h halfway) {
	version := v(h.Server.Version)
	binary := kubeadm.Binary{Path: filepath.Join(t.TempDir(), "kubeadm"), Version: version}
	must(t, os.WriteFile(binary.Path, []byte("#!/bin/sh\necho \"$@\"\n"), 0o755))
	options := func() kubeadm.FinishOptions {
		o, err := h.client.FinishOptions(t.Context(), h.inventory(t), version)
		must(t, err)
		return o
	}

	output, err := h.client.Finish(t.Context(), "cp1", binary, options())
	if err != nil || !strings.HasPrefix(output, "upgrade apply") || !strings.Contains(output, "control-plane,addon") {
		t.Errorf("the first node ran %q, %v", output, err)
	}
	_, err = h.client.SetConfig(t.Context(), kubeadm.Change{Field: kubeadm.KubernetesVersion, To: kubeadm.FormatVersion(version)})
	if must(t, err); options().Apply {
		t.Error(`the second node would run "upgrade apply" too`)
	}
}

func testStaleMirror(t *testing.T, h halfway) {
	h.Kubectl("-n", "kube-system", "set", "image", "pod/kube-apiserver-cp2", "kube-apiserver=registry.k8s.io/kube-apiserver:v1.31.0")
	if got := h.inventory(t).Of(manifest.APIServer)[1]; got.Version.String() != h.second.Version {
		t.Errorf("the mirror pod was believed: %+v", got.Member)
	}
}

func testFailover(t *testing.T, h halfway) {
	h.inventory(t)
	h.Server.Kill() // the one that the kubeconfig names
	inv := h.inventory(t)
	wantRules(t, h.client.Check(t.Context(), inv, "cp2", manifest.Version{}, manifest.Version{}), rulePeerUnhealthy)
	wantRules(t, h.client.Check(t.Context(), inv, "cp1", manifest.Version{}, manifest.Version{}))

	_, err := connect(t, Options{Kubeconfig: h.Kubeconfig, LocalServer: h.second.URL}).LockHolder(t.Context())
	must(t, err)
	_, err = connect(t, Options{Kubeconfig: h.Kubeconfig}).Inventory(t.Context())
	if _, ok := errors.AsType[*UnreachableError](err); !ok || !strings.Contains(err.Error(), h.Server.URL) {
		t.Errorf("a client that knows of no other server gives %v", err)
	}
}
