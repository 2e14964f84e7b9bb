// Package requests writes to the API as an ordinary program does, and counts the requests that fail.
package requests

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	period = 50 * time.Millisecond
	// A request that takes longer than this has failed, even if client-go's retries bring it through.
	limit = time.Second
)

// Write changes the ConfigMap default/NAME 20 times a second until ctx ends. It reports how each request ends.
func Write(ctx context.Context, config *rest.Config, name string, report func(start time.Time, err error)) error {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.QPS = "/api", &corev1.SchemeGroupVersion, -1
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	for tick := time.Tick(period); ctx.Err() == nil; <-tick {
		running.Go(func() {
			start := time.Now()
			body := fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q}, "data": {"at": "%d"}}`,
				name, start.UnixNano())
			err := client.Patch(types.ApplyPatchType).Namespace("default").Resource("configmaps").Name(name).
				Param("fieldManager", "lab").Timeout(10 * limit).Body(body).Do(context.WithoutCancel(ctx)).Error()
			if took := time.Since(start); err == nil && took > limit {
				err = fmt.Errorf("it took %s", took.Round(time.Millisecond))
			}
			report(start, err)
		})
	}
	return nil
}
