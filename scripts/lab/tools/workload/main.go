// Workload is what runs on the lab's larger clusters.
//
//	workload call      in a pod: write through the kubernetes Service, and print how that goes
//	workload fill      create the objects of the shape "loaded"
//	workload watch     keep its watches open
//	workload webhook   serve its admission webhook
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kubestep/e2e/lab/requests"
)

// lifetime ends the commands that would otherwise run for ever.
const lifetime = 12 * time.Hour

func main() {
	commands := map[string]func(context.Context) error{"call": call, "fill": fill, "watch": watch, "webhook": webhook}
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: workload call|fill|watch|webhook")
	}
	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	err := commands[os.Args[1]](ctx)
	if cancel(); err != nil {
		log.Fatal(err)
	}
}

type client struct {
	http *http.Client
	host string
}

// connect uses $KUBECONFIG or, in a pod, its service account.
func connect() (client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return client{}, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	return client{httpClient, config.Host}, err
}

// do makes a request, and reads the whole answer.
func (c client) do(ctx context.Context, method, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, c.host+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return err
}

func call(ctx context.Context) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	var succeeded atomic.Int64
	return requests.Write(ctx, config, "from-a-pod", func(start time.Time, err error) {
		if err != nil {
			fmt.Println(start.Format(time.RFC3339Nano), "failed:", err)
		} else if count := succeeded.Add(1); count%20 == 0 {
			fmt.Println(start.Format(time.RFC3339Nano), count, "succeeded")
		}
	})
}
