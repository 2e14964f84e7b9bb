//go:build integration

package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"kubestep/cluster/clustertest"
	"kubestep/internal/labtest"
	"kubestep/manifest"
)

func testLeaders(t *testing.T, api *clustertest.Cluster) {
	c := connect(t, Options{Kubeconfig: api.Kubeconfig})
	// A lease that outlasts the test shows that a successor did not simply wait for it.
	start := func(component manifest.Component, flags ...string) (kill func()) {
		return api.Run(labtest.Kube(t, "1.34", string(component)), append(flags, "--kubeconfig="+api.Kubeconfig, "--secure-port=0",
			"--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=1m", "--leader-elect-retry-period=200ms")...)
	}
	const manager, oneController = manifest.ControllerManager, "--controllers=ttl-controller"
	briefly := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		t.Cleanup(cancel)
		return ctx
	}

	if _, err := c.Prove(briefly(), defaultElections...); err == nil || !strings.Contains(err.Error(), "kube-scheduler has no leader") {
		t.Errorf("with nothing running, Prove gives %v", err)
	}
	if freed, err := c.ExpireLeader(t.Context(), DefaultElection(manager), Leader{}); freed || err != nil {
		t.Errorf("freeing a lease that does not exist gives %v, %v", freed, err)
	}

	files := []manifest.File{stock(t, manager), stock(t, manifest.Scheduler, "--leader-elect=true", "--leader-elect=false")}
	if leaderless, err := connect(t, Options{Kubeconfig: api.Kubeconfig}).Leaderless(briefly(), files); err != nil || len(leaderless) != 1 || leaderless[manager].Component != manager {
		t.Errorf("only the component that elects a leader can lack one: %v, %v", leaderless, err)
	}

	kill := start(manager, oneController)
	start(manifest.Scheduler)
	leaders, err := c.Prove(t.Context(), defaultElections...)
	must(t, err)
	if host, _ := os.Hostname(); len(leaders) != 2 || leaders[0].Node != strings.ToLower(host) || leaders[1].Component != manifest.Scheduler {
		t.Fatalf("the leaders are %+v", leaders)
	}
	if leases := api.Do(http.MethodGet, leasesPath("kube-system"), ""); strings.Contains(leases, proofName) {
		t.Error("the proof left its lease behind")
	}

	_, err = c.AwaitLeader(t.Context(), DefaultElection(manager))
	must(t, err)
	if freed, err := c.ExpireLeader(t.Context(), DefaultElection(manager), leaders[0]); freed || err != nil {
		t.Errorf("freeing a lease that was renewed since gives %v, %v", freed, err)
	}

	kill()
	start(manager, oneController)
	clustertest.Eventually(t, func() error { // the last renewal may still be on its way
		if _, err := c.AwaitLeader(briefly(), DefaultElection(manager)); err == nil || !strings.Contains(err.Error(), "has not renewed") {
			return fmt.Errorf("with a dead leader, AwaitLeader gives: %w", err)
		}
		return nil
	})
	dead, err := c.Leader(t.Context(), DefaultElection(manager))
	must(t, err)
	if freed, err := c.ExpireLeader(t.Context(), DefaultElection(manager), dead); !freed || err != nil {
		t.Fatalf("freeing a dead leader's lease gives %v, %v", freed, err)
	}
	if successor, err := c.AwaitLeader(t.Context(), DefaultElection(manager)); err != nil || successor.Identity == dead.Identity {
		t.Errorf("after %s comes %+v, %v", dead.Identity, successor, err)
	}

	api.Server.Kill()
	if _, err := c.Prove(briefly(), defaultElections...); err == nil || !strings.Contains(err.Error(), "no write to the API succeeds") {
		t.Errorf("with no API server, Prove gives %v", err)
	}
}
