package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
)

const (
	namespaces, definitions = 100, 100
	// Each namespace has these, which makes 50,000 objects in all.
	configMaps, secrets, customResources = 400, 50, 50
)

func fill(ctx context.Context) error {
	c, err := connect()
	if err != nil {
		return err
	}
	var writers errgroup.Group
	writers.SetLimit(16)
	create := func(path, body string) {
		writers.Go(func() error { return c.do(ctx, http.MethodPost, path, body) })
	}

	for i := range definitions {
		create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{
			"metadata": {"name": "things.group%[1]d.example"},
			"spec": {"group": "group%[1]d.example", "scope": "Namespaced", "names": {"plural": "things", "kind": "Thing"},
				"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {
					"type": "object", "properties": {"spec": {"type": "object",
						"properties": {"text": {"type": "string"}}}}}}}]}}`, i))
	}
	for i := range namespaces {
		create("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": "load-%d"}}`, i))
	}
	if err := writers.Wait(); err != nil {
		return err
	}

	text := strings.Repeat(rand.Text(), 240) // with etcd's pages, about 300 MB in all
	for n := range namespaces {
		in := fmt.Sprintf("/namespaces/load-%d/", n)
		for i := range configMaps {
			create("/api/v1"+in+"configmaps", fmt.Sprintf(`{"metadata": {"name": "c%d"}, "data": {"a": %q}}`, i, text))
		}
		for i := range secrets {
			create("/api/v1"+in+"secrets",
				fmt.Sprintf(`{"metadata": {"name": "s%d"}, "stringData": {"a": %q}}`, i, text[:2000]))
		}
	}
	for n := range namespaces {
		group := fmt.Sprintf("group%d.example/v1", n%definitions)
		for i := range customResources {
			create(fmt.Sprintf("/apis/%s/namespaces/load-%d/things", group, n),
				fmt.Sprintf(`{"apiVersion": %q, "kind": "Thing", "metadata": {"name": "t%d"}, "spec": {"text": %q}}`,
					group, i, text[:2000]))
		}
	}
	return writers.Wait()
}

// watch begins each watch with the objects that exist, as a controller does after it has lost its connection.
func watch(ctx context.Context) error {
	c, err := connect()
	if err != nil {
		return err
	}
	var watchers sync.WaitGroup
	for n := range namespaces {
		for _, path := range []string{
			fmt.Sprintf("/api/v1/namespaces/load-%d/secrets",
				n), fmt.Sprintf("/apis/group%d.example/v1/things", n%definitions),
		} {
			watchers.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
					_ = c.do(ctx, http.MethodGet, path+"?watch=true&resourceVersion=0", "") // it is opened again
				}
			})
		}
	}
	watchers.Wait()
	return nil
}

// webhook allows everything. It borrows the API server's certificate, which has the node's address.
func webhook(context.Context) error {
	const pki = "/etc/kubernetes/pki/apiserver"
	return http.ListenAndServeTLS(":9443", pki+".crt", pki+".key",
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review admissionv1.AdmissionReview
			if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
				http.Error(w, "that is no AdmissionReview", http.StatusBadRequest)
				return
			}
			review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			_ = json.NewEncoder(w).Encode(review)
		}))
}
