package watch

import (
	"testing"
	"time"
)

func TestDepartureSaysHowLongItWaits(t *testing.T) {
	const ms = time.Millisecond
	live, lingering := []Pod{{ID: "ns/p", Live: true}}, []Pod{{ID: "ns/p", Terminating: true}}
	type step struct {
		at        time.Duration
		pods      []Pod
		state     State
		remaining time.Duration
	}
	for name, steps := range map[string][]step{
		"a pod that is gone at once": {{0, nil, Waiting, 300 * ms}, {100 * ms, nil, Waiting, 200 * ms}, {300 * ms, nil, Gone, 0}},
		"a teardown that ends":       {{0, live, Waiting, 0}, {1000 * ms, lingering, Waiting, 10000 * ms}, {1500 * ms, nil, Gone, 0}},
		"a teardown that never ends": {
			{0, lingering, Waiting, 10000 * ms}, {4000 * ms, lingering, Waiting, 6000 * ms}, {10000 * ms, lingering, Gone, 0},
		},
	} {
		termination := NewTermination("ns/p", "")
		for _, s := range steps {
			got := termination.Observe(Observation{At: time.Unix(1000, 0).Add(s.at), Pods: s.pods})
			if got.State != s.state || got.Remaining != s.remaining {
				t.Errorf("%s, at %s: got %+v, want %s with %s remaining", name, s.at, got, s.state, s.remaining)
			}
		}
	}
}
