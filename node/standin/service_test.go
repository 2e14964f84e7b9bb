//go:build integration

package standin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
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

	// Cilium needs the slice that still lists the address to change after the other has lost it.
	revision := func(name string) (number int) {
		var slice discoveryv1.EndpointSlice
		_ = json.Unmarshal([]byte(cluster.Do(http.MethodGet, path+"/"+name, "")), &slice)
		if name == serviceName && len(slice.Annotations) > 0 {
			t.Errorf("the real slice is left with %v", slice.Annotations)
		}
		number, _ = strconv.Atoi(slice.ResourceVersion)
		return number
	}
	if expect(service.RenewHold(ctx), "kubestep-stand-in=192.0.2.2:6443"); revision(Name) <= revision(serviceName) {
		t.Error("the copy has not changed since the address left the real slice")
	}
	publish("192.0.2.2")
	published := revision(serviceName)
	if expect(service.Release(ctx), "kubernetes=192.0.2.2:6443"); revision(serviceName) < published+3 {
		t.Error("the real slice has not changed both before and after the copy was deleted")
	}

	// A run has died just after it deleted the copy.
	cluster.Do(http.MethodPatch, path+"/kubernetes", `{"metadata": {"annotations": {"kubestep/hold": "ending"}}}`)
	expect(service.Release(ctx), "kubernetes=192.0.2.2:6443")
	revision(serviceName)
}
