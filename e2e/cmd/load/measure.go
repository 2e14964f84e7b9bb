package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"kubestep/e2e/lab/outage"
)

const (
	writeEvery  = 50 * time.Millisecond
	canaryEvery = 250 * time.Millisecond
	// A silence is a gap when it is longer than this many turns, so that a busy machine's jitter is not one.
	gapTurns = 5
	// A controller manager that has lost its API server more than once backs off from it for a minute at a time.
	recoveryLimit = 3 * time.Minute
)

var watched = []string{"pods", "nodes", "services", "namespaces", "serviceaccounts"}

type load struct {
	api        *client
	configMaps string
	// pods is empty unless the load has pods.
	pods string

	mu           sync.Mutex
	writes       int
	acknowledged []string
	writeTimes   []time.Time
	canaryTimes  []time.Time
	podTimes     []time.Time
}

// measure keeps the load up for as long as during runs, and then until the control plane works.
func measure(connect func() *client, pods bool, during func()) (outage.Report, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	namespace := "load-" + strings.ToLower(rand.Text())
	l := &load{api: connect(), configMaps: "/api/v1/namespaces/" + namespace + "/configmaps"}
	if _, err := l.api.call(ctx, recoveryLimit, http.MethodPost, "/api/v1/namespaces", named(namespace)); err != nil {
		return outage.Report{}, err
	}

	var workers sync.WaitGroup
	for _, resource := range watched {
		watcher := connect()
		workers.Go(func() { every(ctx, canaryEvery, func() { watch(ctx, watcher, resource) }) })
	}
	// A write that hangs must not hold up the next, or the gap would be the timeout's length.
	workers.Go(func() { every(ctx, writeEvery, func() { workers.Go(func() { l.write(ctx) }) }) })
	workers.Go(func() { every(ctx, canaryEvery, func() { l.canary(ctx) }) })
	if pods {
		l.pods = "/api/v1/namespaces/" + namespace + "/pods"
		workers.Go(func() { every(ctx, canaryEvery, func() { l.offerPod(ctx) }) })
	}
	if !l.awaitLife() {
		return outage.Report{}, errors.New("the API or the controller manager does not work to begin with")
	}
	during()
	recovered := l.awaitLife()
	end := time.Now()
	cancel()
	workers.Wait()
	return l.report(end, recovered)
}

func every(ctx context.Context, period time.Duration, do func()) {
	for tick := time.Tick(period); ctx.Err() == nil; <-tick {
		do()
	}
}

func named(name string) string { return fmt.Sprintf(`{"metadata": {"name": %q}}`, name) }

// A watch is there to be held open. How it ends does not matter, as it is opened again.
func watch(ctx context.Context, api *client, resource string) {
	_, _ = api.call(ctx, time.Hour, http.MethodGet, "/api/v1/"+resource+"?watch=1", "")
}

func (l *load) write(ctx context.Context) {
	l.mu.Lock()
	l.writes++
	name := fmt.Sprint("write-", l.writes)
	l.mu.Unlock()
	if _, err := l.api.call(ctx, requestTimeout, http.MethodPost, l.configMaps, named(name)); err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged = append(l.acknowledged, name)
	l.writeTimes = append(l.writeTimes, time.Now())
}

// The controller manager puts this ConfigMap back at once, so each deletion that finds it shows a controller
// at work. A lease would only show who has the right to work.
func (l *load) canary(ctx context.Context) {
	if _, err := l.api.call(ctx, requestTimeout, http.MethodDelete, l.configMaps+"/kube-root-ca.crt", ""); err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.canaryTimes = append(l.canaryTimes, time.Now())
}

// No node matches this pod, so it costs the kubelets nothing.
const unschedulablePod = `{"metadata": {"name": "unschedulable"},
	"spec": {"nodeSelector": {"lab.example/no-node": "true"}, "containers": [{"name": "none", "image": "none"}]}}`

// A scheduler marks the pod as unschedulable at once, so each deletion that finds the mark shows one at work.
func (l *load) offerPod(ctx context.Context) {
	deleted, err := l.api.call(ctx, requestTimeout, http.MethodDelete, l.pods+"/unschedulable", "")
	if err == nil && bytes.Contains(deleted, []byte(`"Unschedulable"`)) {
		l.mu.Lock()
		l.podTimes = append(l.podTimes, time.Now())
		l.mu.Unlock()
	}
	_, _ = l.api.call(ctx, requestTimeout, http.MethodPost, l.pods, unschedulablePod) // the next turn tries again
}

// awaitLife waits for a write, two canaries and two pods: the first of each may be the work of a process now dead.
func (l *load) awaitLife() bool {
	counts := func() (int, int, int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.writeTimes), len(l.canaryTimes), len(l.podTimes)
	}
	writes, canaries, pods := counts()
	for deadline := time.Now().Add(recoveryLimit); time.Now().Before(deadline); time.Sleep(writeEvery) {
		if w, c, p := counts(); w > writes && c > canaries+1 && (l.pods == "" || p > pods+1) {
			return true
		}
	}
	return false
}

func (l *load) report(end time.Time, recovered bool) (outage.Report, error) {
	lost, err := l.lost()
	if err != nil {
		return outage.Report{}, fmt.Errorf("reading the writes back: %w", err)
	}
	writeGaps := outage.Gaps(l.writeTimes, end, gapTurns*writeEvery)
	controllerGaps := outage.Gaps(l.canaryTimes, end, gapTurns*canaryEvery)
	schedulerGaps := outage.Gaps(l.podTimes, end, gapTurns*canaryEvery)
	return outage.Report{
		Writes:              l.writes,
		Acknowledged:        len(l.acknowledged),
		Lost:                lost,
		Outage:              outage.Total(writeGaps),
		LongestGap:          outage.Longest(outage.Gaps(l.writeTimes, end, 0)),
		NoControllerManager: outage.Total(controllerGaps),
		NoScheduler:         outage.Total(schedulerGaps),
		WriteGaps:           writeGaps,
		SchedulerGaps:       schedulerGaps,
		ControllerGaps:      controllerGaps,
		Recovered:           recovered,
	}, nil
}

// A list with no resource version is a consistent read.
func (l *load) lost() (int, error) {
	answer, err := l.api.call(context.Background(), recoveryLimit, http.MethodGet, l.configMaps, "")
	if err != nil {
		return 0, err
	}
	var list struct {
		Items []struct {
			Metadata struct {
				Name string `json:"name"`
			} `json:"metadata"`
		} `json:"items"`
	}
	if err := json.Unmarshal(answer, &list); err != nil {
		return 0, err
	}
	stored := map[string]bool{}
	for _, item := range list.Items {
		stored[item.Metadata.Name] = true
	}
	lost := 0
	for _, name := range l.acknowledged {
		if !stored[name] {
			lost++
		}
	}
	return lost, nil
}
