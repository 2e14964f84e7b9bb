// Command load runs on a lab node and measures what the API's clients go through during an upgrade.
//
//	load [-kubeconfig FILE] [-limit D] HOST:PORT...
//
// It holds watches open and writes until SIGTERM, SIGINT or its limit, then prints an outage.Report as JSON.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "/etc/kubernetes/admin.conf", "a kubeconfig with its certificates inline")
	limit := flag.Duration("limit", 30*time.Minute, "stop after this long")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: load [-kubeconfig FILE] [-limit D] HOST:PORT...")
		os.Exit(2)
	}
	if err := run(*kubeconfig, flag.Args(), *limit); err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}

func run(kubeconfig string, servers []string, limit time.Duration) error {
	credentials, err := readCredentials(kubeconfig)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	report, err := measure(func() *client { return newClient(credentials, servers) }, func() {
		fmt.Fprintln(os.Stderr, "load: running")
		select {
		case <-ctx.Done():
		case <-time.After(limit):
		}
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(report)
}
