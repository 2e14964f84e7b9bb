// Package requests writes to the API as an ordinary program does, and counts the requests that fail.
package requests

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

const (
	period = 50 * time.Millisecond
	// A request that takes longer than this has failed, even if client-go's retries bring it through.
	limit = time.Second
)

// Write creates a ConfigMap in the namespace "default" 20 times a second until ctx ends.
// It reports how each request ends. Writes to one object would conflict, and slow each other down.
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
			body := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: name + "-"}}
			err := client.Post().Namespace("default").Resource("configmaps").Timeout(10 * limit).Body(body).
				Do(context.WithoutCancel(ctx)).Error()
			if took := time.Since(start); err == nil && took > limit {
				err = fmt.Errorf("it took %s", took.Round(time.Millisecond))
			}
			report(start, err)
		})
	}
	return nil
}
