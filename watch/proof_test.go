package watch

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWhatIsNoProof(t *testing.T) {
	start := time.Unix(1000, 0)
	goal := Goal{
		Pod: "ns/p", File: "/m/p.yaml", Since: start, Stale: []string{"old"}, StableFor: 2 * time.Second,
		Containers: []Want{{Name: "c", Image: "i:2", ImageID: "two", Args: []string{"--a", ""}}},
	}
	healthy := func(edits ...func(*Container)) Pod {
		c := Container{ID: "new", Name: "c", Running: true, Probed: true, Image: "i:2", ImageID: "two", Args: []string{"run", "--a", "x"}}
		for _, edit := range edits {
			edit(&c)
		}
		return Pod{ID: "ns/p", UID: "u", Live: true, Containers: []Container{c}}
	}
	called := func(id string) func(*Container) { return func(c *Container) { c.ID = id } }
	exited := func(c *Container) { c.Running, c.Exited, c.ExitCode = false, true, 1 }
	answers := func(status int) func(*Container) {
		return func(c *Container) { c.ProbeErr, c.ProbeStatus = "refused", status }
	}
	interim := healthy()
	interim.Interim = InterimLabels()[0]
	always := func(pods ...Pod) []Observation { return []Observation{{Pods: pods}, {Pods: pods}, {Pods: pods}} }
	up := Observation{Pods: []Pod{healthy()}}

	for _, tc := range []struct {
		name   string
		seen   []Observation // a second apart
		state  State
		reason string
	}{
		{"the real thing", always(healthy()), Proved, ""},
		{"too short a hold", []Observation{up, up}, Stabilizing, ""},
		{"the old process", always(healthy(called("old"))), Waiting, "earlier pod"},
		{"the old process beside the new", always(healthy(called("old")), healthy()), Waiting, "earlier pod"},
		{"the interim pod", always(interim), Waiting, "earlier pod"},
		{"another image under the same name", always(healthy(func(c *Container) { c.ImageID = "one" })), Waiting, "earlier image"},
		{"other arguments", always(healthy(func(c *Container) { c.Args[1] = "--b" })), Waiting, "other arguments"},
		{"no probe", always(healthy(func(c *Container) { c.Probed = false })), Waiting, "not been run"},
		{"a failed probe in the hold", []Observation{up, {Pods: []Pod{healthy(func(c *Container) { c.ProbeErr = "500" })}}, up, up}, Stabilizing, ""},
		{"a restart in the hold", []Observation{up, up, {Pods: []Pod{healthy(exited), healthy(called("again"))}}}, Stabilizing, ""},
		{"401 for a moment", always(healthy(answers(401))), Waiting, ""},
		{"401", slices.Repeat(always(healthy(answers(401))), 2), Failed, "refuses its own probes"},
		{"403", slices.Repeat(always(healthy(answers(403))), 2), Failed, "refuses its own probes"},
		{"404", slices.Repeat(always(healthy(answers(404))), 2), Failed, "refuses its own probes"},
		{"500", slices.Repeat(always(healthy(answers(500))), 2), Waiting, ""},
		{"401 from the old process", slices.Repeat(always(healthy(called("old"), answers(401))), 2), Waiting, ""},
		{"a silent runtime", []Observation{up, up, {Err: "refused"}}, Waiting, "does not answer"},
		{"an exit after the proof", []Observation{up, up, up, {Pods: []Pod{healthy(exited)}}}, Failed, "but then"},
		{"a silent runtime after the proof", []Observation{up, up, up, {Err: "refused"}}, Waiting, "does not answer"},
		{"the old pod's crash loop", []Observation{{Events: []Event{{At: start, Cause: PullFailed, Pod: "ns/p", UID: "old"}}}}, Waiting, "not started the pod"},
		{"another file's syntax", []Observation{{Events: []Event{{At: start, Cause: Unparsable, File: "/m/q.yaml"}}}}, Waiting, "not started the pod"},
		{"an error from before the write", []Observation{{Events: []Event{{At: start.Add(-1), Cause: Unparsable, File: "/m/p.yaml"}}}}, Waiting, "not started the pod"},
	} {
		proof := NewProof(goal)
		var verdict Verdict
		for i, o := range tc.seen {
			o.At = start.Add(time.Duration(i) * time.Second)
			verdict = proof.Observe(o)
		}
		if verdict.State != tc.state || !strings.Contains(verdict.Reason, tc.reason) {
			t.Errorf("%s: got %+v, want %s: %s", tc.name, verdict, tc.state, tc.reason)
		}
	}
}

func TestAnAPIServerMayForbidItsProbesUntilItHasStarted(t *testing.T) {
	proof := NewProof(Goal{Pod: "ns/p", ForbidsAtFirst: true, Containers: []Want{{Name: "c"}}})
	c := Container{ID: "new", Name: "c", Running: true, Probed: true, ProbeErr: "forbidden", ProbeStatus: 403}
	for minute, want := range []State{Waiting, Waiting, Waiting, Failed} {
		if minute == 2 {
			proof.HasStarted()
		}
		seen := Observation{At: time.Unix(int64(minute)*60, 0), Pods: []Pod{{ID: "ns/p", UID: "u", Live: true, Containers: []Container{c}}}}
		if got := proof.Observe(seen); got.State != want {
			t.Errorf("in minute %d: got %+v, want %s", minute, got, want)
		}
	}
}

func TestWasBack(t *testing.T) {
	start := time.Unix(1000, 0)
	goal := Goal{Pod: "ns/p", Since: start, StableFor: time.Second, Containers: []Want{{Name: "c", Image: "i:2"}}}
	healthy := Container{ID: "new", Name: "c", Running: true, Probed: true, Image: "i:2"}
	unhealthy := healthy
	unhealthy.ProbeErr = "500"
	exited := Container{ID: "new", Name: "c", Exited: true, ExitCode: 1}
	exitedAgain := Container{ID: "again", Name: "c", Exited: true, ExitCode: 1}

	for _, tc := range []struct {
		name      string
		seen      []Container // a second apart
		state     State
		wasProved bool
	}{
		{"not yet healthy", []Container{unhealthy}, Waiting, false},
		{"healthy for too short a time", []Container{healthy}, Stabilizing, false},
		{"crashing in the hold", []Container{healthy, exited, exitedAgain}, Failed, false},
		{"back", []Container{healthy, healthy}, Proved, true},
		{"back, and then unhealthy", []Container{healthy, healthy, unhealthy}, Waiting, true},
		{"back, and then exited", []Container{healthy, healthy, exited}, Failed, true},
	} {
		proof := NewProof(goal)
		var verdict Verdict
		for i, c := range tc.seen {
			pod := Pod{ID: "ns/p", UID: "u", Live: true, Containers: []Container{c}}
			verdict = proof.Observe(Observation{At: start.Add(time.Duration(i) * time.Second), Pods: []Pod{pod}})
		}
		proof.Extend(time.Minute) // a longer hold does not change what has been
		if verdict.State != tc.state || proof.WasProved() != tc.wasProved {
			t.Errorf("%s: got %+v and WasProved %v, want %s and %v", tc.name, verdict, proof.WasProved(), tc.state, tc.wasProved)
		}
	}
}
