//go:build integration

package standin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"kubestep/cluster/clustertest"
)

func TestServiceIsHeldOnlyForALoneServer(t *testing.T) {
	const path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
	cluster := clustertest.Start(t, "1.34")
	service, err := ConnectService(cluster.Kubeconfig, cluster.Server.URL)
	if err != nil {
		t.Fatal(err)
	}
	publish := func(addresses ...string) {
		var endpoints []string
		for _, address := range addresses {
			endpoints = append(endpoints, fmt.Sprintf(`{"addresses": [%q]}`, address))
		}
		cluster.Do(http.MethodPatch, path+"/kubernetes", `{"endpoints": [`+strings.Join(endpoints, ",")+`]}`)
	}
	// expect reads the Service's addresses as kube-proxy does.
	expect := func(err error, want string) {
		t.Helper()
		var list discoveryv1.EndpointSliceList
		if err == nil {
			err = json.Unmarshal([]byte(cluster.Do(http.MethodGet, path+"?labelSelector=kubernetes.io/service-name=kubernetes", "")), &list)
		}
		var got []string
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				got = append(got, fmt.Sprintf("%s=%s:%d", slice.Name, endpoint.Addresses[0], *slice.Ports[0].Port))
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	ctx := t.Context()

	expect(service.Hold(ctx), "")
	expect(service.Release(ctx), "")

	cluster.Do(http.MethodPost, path, `{"metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
		"addressType": "IPv4", "ports": [{"name": "https", "port": 6443}]}`)
	publish("192.0.2.1", "192.0.2.2")
	expect(service.Hold(ctx), "kubernetes=192.0.2.1:6443 kubernetes=192.0.2.2:6443")

	publish("192.0.2.1")
	expect(service.Hold(ctx), "kubernetes=192.0.2.1:6443 kubestep-stand-in=192.0.2.1:6443")
	publish("192.0.2.2")
	expect(service.Hold(ctx), "kubernetes=192.0.2.2:6443 kubestep-stand-in=192.0.2.2:6443")

	publish()
	expect(service.Hold(ctx), "kubestep-stand-in=192.0.2.2:6443")
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	if err := service.Release(brief); err == nil || !strings.Contains(err.Error(), "left in place") {
		t.Errorf("with no other address, Release() = %v", err)
	}
	expect(nil, "kubestep-stand-in=192.0.2.2:6443")

	publish("192.0.2.2")
	expect(service.Release(ctx), "kubernetes=192.0.2.2:6443")
}
