//go:build integration

package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"kubestep/cluster/clustertest"
)

var lockPath = leasesPath("kube-system") + "/" + lockName

func TestLeases(t *testing.T) {
	t.Parallel()
	api := clustertest.Start(t, "1.34")
	for _, test := range []struct {
		name string
		run  func(*testing.T, *clustertest.Cluster, *Client)
	}{
		{"one of many nodes wins", testOneWinner},
		{"an unmarked lock expires", testUnmarkedLockExpires},
		{"a marked lock outlives its holder", testMarkedLockStays},
		{"leaving", testLeave},
		{"an etcd restore", testLockAfterRestore},
		{"an API restart", testLockOutlastsRestart},
	} {
		t.Run(test.name, func(t *testing.T) {
			api := api.With(t)
			defer api.Do(http.MethodDelete, lockPath, "")
			test.run(t, api, connect(t, Options{Kubeconfig: api.Kubeconfig}))
		})
	}
	t.Run("leaders", func(t *testing.T) { testLeaders(t, api.With(t)) }) // last, as it ends the API server
}

func testOneWinner(t *testing.T, _ *clustertest.Cluster, c *Client) {
	// The first round races to create the lease, and the others to update it.
	for range 3 {
		locks, errs := make([]*Lock, 8), make([]error, 8)
		var racing sync.WaitGroup
		for i := range locks {
			racing.Go(func() { locks[i], errs[i] = c.Acquire(t.Context(), fmt.Sprint("cp", i), "alice") })
		}
		racing.Wait()
		winner, winners := peek(t, c).Node, 0
		for i, lock := range locks {
			if lock != nil {
				winners++
				must(t, lock.Release(t.Context()))
			} else if held, ok := errors.AsType[*HeldError](errs[i]); !ok || !strings.HasPrefix(held.Error(), winner+" (alice)") {
				t.Errorf("cp%d got %v, want to hear of %s", i, errs[i], winner)
			}
		}
		if holder := peek(t, c); winners != 1 || holder != nil {
			t.Fatalf("%d winners, and then the holder is %+v", winners, holder)
		}
	}
}

func testUnmarkedLockExpires(t *testing.T, api *clustertest.Cluster, c *Client) {
	stalled := acquire(t, c, "cp1")
	age(api, lockDuration-20*time.Second)
	_ = wantRefusal[*HeldError](t, c, "cp2")
	age(api, lockDuration+time.Second)
	acquire(t, c, "cp2")

	if err := stalled.Mark(t.Context(), "run-1"); !errors.Is(err, ErrLockLost) || stalled.Held() {
		t.Errorf("the overtaken node may begin: %v", err)
	}
	must(t, stalled.Release(t.Context()))
	if holder := peek(t, c); holder == nil || holder.Node != "cp2" {
		t.Errorf("the overtaken node released the other's lock: %+v", holder)
	}
}

func testMarkedLockStays(t *testing.T, api *clustertest.Cluster, c *Client) {
	must(t, acquire(t, c, "cp1").Mark(t.Context(), "run-1"))
	_ = wantRefusal[*HeldError](t, c, "cp2")
	age(api, time.Hour)
	if err := wantRefusal[*UnfinishedError](t, c, "cp2"); err.Holder.Run != "run-1" || !strings.Contains(err.Finding().Hint, "on cp1") {
		t.Errorf("got %+v", err.Finding())
	}

	resumed := acquire(t, c, "cp1")
	if run := peek(t, c).Run; run != "run-1" {
		t.Errorf("after the node resumes, the lease has the mark %q", run)
	}
	must(t, resumed.Release(t.Context()))
	acquire(t, c, "cp2")
	if run := peek(t, c).Run; run != "" {
		t.Errorf("the next node inherits the mark %q", run)
	}
}

func testLeave(t *testing.T, _ *clustertest.Cluster, c *Client) {
	must(t, acquire(t, c, "cp1").ReleaseUnfinished(t.Context()))
	released := acquire(t, c, "cp2")
	must(t, released.Mark(t.Context(), "run-1"))
	must(t, released.Release(t.Context()))
	must(t, released.ReleaseUnfinished(t.Context()))

	left := acquire(t, c, "cp3")
	must(t, left.Mark(t.Context(), "run-2"))
	must(t, left.ReleaseUnfinished(t.Context()))
	if err := wantRefusal[*UnfinishedError](t, c, "cp1"); err.Holder.Node != "cp3" {
		t.Errorf("got %v", err)
	}
}

func testLockAfterRestore(t *testing.T, api *clustertest.Cluster, c *Client) {
	lock := acquire(t, c, "cp1")
	api.Do(http.MethodDelete, lockPath, "") // the snapshot is older than the lease
	must(t, lock.Mark(t.Context(), "run-1"))
	_ = wantRefusal[*HeldError](t, c, "cp2")
}

func testLockOutlastsRestart(t *testing.T, api *clustertest.Cluster, c *Client) {
	lock, err := c.acquire(t.Context(), "cp1", "alice", 200*time.Millisecond)
	must(t, err)
	must(t, lock.Mark(t.Context(), "run-1"))

	api.Server.Kill()
	_, err = c.Acquire(t.Context(), "cp2", "bob")
	if _, ok := errors.AsType[*UnreachableError](err); !ok {
		t.Errorf("with no API server, Acquire gives %v", err)
	}
	api.Server.Start()

	back := time.Now()
	clustertest.Eventually(t, func() error {
		if holder, err := c.LockHolder(t.Context()); err != nil || holder == nil || holder.Renewed.Before(back) {
			return fmt.Errorf("no renewal since the restart: %+v, %w", holder, err)
		}
		return nil
	})
	if held := wantRefusal[*HeldError](t, c, "cp2"); !lock.Held() || held.Holder.Run != "run-1" {
		t.Errorf("held: %v, by %+v", lock.Held(), held.Holder)
	}
	must(t, lock.Release(t.Context()))
	acquire(t, c, "cp2")
}

// acquire returns a lock that is never renewed, like that of a process which has died or stalled.
func acquire(t *testing.T, c *Client, node string) *Lock {
	t.Helper()
	lock, err := c.acquire(t.Context(), node, "alice", time.Hour)
	must(t, err)
	t.Cleanup(lock.stop)
	return lock
}

func age(api *clustertest.Cluster, by time.Duration) {
	renewed := time.Now().Add(-by).UTC().Format("2006-01-02T15:04:05.000000Z")
	api.Do(http.MethodPatch, lockPath, fmt.Sprintf(`{"spec": {"renewTime": %q}}`, renewed))
}

func wantRefusal[E error](t *testing.T, c *Client, node string) E {
	t.Helper()
	_, err := c.Acquire(t.Context(), node, "bob")
	refusal, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("%s got %v, want a %T", node, err, refusal)
	}
	return refusal
}

func peek(t *testing.T, c *Client) *Holder {
	t.Helper()
	holder, err := c.LockHolder(t.Context())
	must(t, err)
	return holder
}

func connect(t *testing.T, o Options) *Client {
	t.Helper()
	if o.Timeout == 0 {
		o.Timeout = time.Minute // a busy test machine is no outage
	}
	c, err := Connect(o)
	must(t, err)
	return c
}
