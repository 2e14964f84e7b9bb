// Package requests writes to the API as an ordinary program does, and counts the requests that fail.
package requests

import (
	"context"
	"fmt"
	"net/http"
	"strings"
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
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recordingTransport{next} })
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
			var answers []string
			err := client.Post().Namespace("default").Resource("configmaps").Timeout(10 * limit).Body(body).
				Do(context.WithValue(context.WithoutCancel(ctx), answersKey{}, &answers)).Error()
			if took := time.Since(start); err == nil && took > limit {
				err = fmt.Errorf("it took %s: %s", took.Round(time.Millisecond), strings.Join(answers, ", then "))
			}
			report(start, err)
		})
	}
	return nil
}

type answersKey struct{}

// A recordingTransport notes the answer to each attempt, so that a retry can be told from a slow server.
type recordingTransport struct{ next http.RoundTripper }

func (t recordingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := t.next.RoundTrip(request)
	if answers, ok := request.Context().Value(answersKey{}).(*[]string); ok && err == nil {
		*answers = append(*answers, fmt.Sprintf("%d after %s", response.StatusCode, time.Since(start).Round(time.Millisecond)))
	}
	return response, err
}
