// Command load runs on a lab node and measures what the API's clients go through during an upgrade.
//
//	load [-kubeconfig FILE] [-limit D] [-pods] HOST:PORT...
//
// It holds watches open and writes until SIGTERM, SIGINT or its limit, then prints an outage.Report as JSON.
// A second writer uses client-go, and only the first server.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"kubestep/e2e/lab/outage"
	"kubestep/e2e/lab/requests"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "/etc/kubernetes/admin.conf", "a kubeconfig with its certificates inline")
	limit := flag.Duration("limit", 30*time.Minute, "stop after this long")
	pods := flag.Bool("pods", false, "also create pods, to see when a scheduler works")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: load [-kubeconfig FILE] [-limit D] [-pods] HOST:PORT...")
		os.Exit(2)
	}
	if err := run(*kubeconfig, flag.Args(), *limit, *pods); err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}

func run(kubeconfig string, servers []string, limit time.Duration, pods bool) error {
	credentials, err := readCredentials(kubeconfig)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	config, err := clientcmd.BuildConfigFromFlags("https://"+servers[0], kubeconfig)
	if err != nil {
		return err
	}
	var failures []outage.Failure
	var failing sync.Mutex
	var writeErr error
	report, err := measure(func() *client { return newClient(credentials, servers) }, pods, func() {
		fmt.Fprintln(os.Stderr, "load: running")
		writeErr = requests.Write(ctx, config, "from-a-node", func(start time.Time, err error) {
			failing.Lock()
			defer failing.Unlock()
			if err != nil {
				failures = append(failures, outage.Failure{Start: start, Error: err.Error()})
			}
		})
	})
	if err = errors.Join(err, writeErr); err != nil {
		return err
	}
	report.Failures = failures
	return json.NewEncoder(os.Stdout).Encode(report)
}
