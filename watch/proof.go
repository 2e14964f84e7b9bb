package watch

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"
)

// Proof follows a pod from when its manifest is written. Once the pod has been Proved, any restart
// fails it, so the same Proof can go on to monitor the pod after its step has finished.
type Proof struct {
	goal Goal

	uids      map[string]bool // of pods that began since the write
	events    []Event
	exits     []Container
	latest    Container // the container whose log best explains a failure
	current   []string  // the healthy containers
	since     time.Time // when they became so
	refused   time.Time // since when the probes have been refused
	wasProved bool
	failure   string
}

// NewProof starts a proof.
func NewProof(goal Goal) *Proof { return &Proof{goal: goal, uids: map[string]bool{}} }

// Extend requires the pod to stay healthy for a further period, starting with the next observation.
func (p *Proof) Extend(hold time.Duration) { p.goal.StableFor, p.since = hold, time.Time{} }

// HasStarted says that the pod is known to have read its roles, so that a 403 is now its last word.
func (p *Proof) HasStarted() { p.goal.ForbidsAtFirst = false }

// WasProved reports whether the pod has been Proved at some time.
func (p *Proof) WasProved() bool { return p.wasProved }

// Evidence returns the container whose log best explains a failure, if there is
// one, and the errors that the kubelet logged about the pod.
func (p *Proof) Evidence() (Container, []Event) { return p.latest, p.events }

// Observe judges the next observation.
func (p *Proof) Observe(o Observation) Verdict {
	if p.failure == "" {
		p.record(o)
		p.failure = p.failureReason(o)
	}
	if p.failure != "" {
		return Verdict{State: Failed, Reason: p.failure}
	}
	healthy, missing := p.checkHealth(o)
	if missing != "" {
		p.since = time.Time{}
		return Verdict{State: Waiting, Reason: missing}
	}
	if p.since.IsZero() || !slices.Equal(healthy, p.current) {
		p.current, p.since = healthy, o.At
	}
	if remaining := p.goal.StableFor - o.At.Sub(p.since); remaining > 0 {
		reason := fmt.Sprintf("healthy; must stay so for %s", p.goal.StableFor)
		return Verdict{State: Stabilizing, Reason: reason, Remaining: remaining}
	}
	p.wasProved = true
	return Verdict{State: Proved}
}

// record keeps the exits and events that later observations may no longer show.
func (p *Proof) record(o Observation) {
	for _, pod := range o.Instances(p.goal.Pod) {
		for _, c := range p.newContainers(pod) {
			p.uids[pod.UID] = true
			if c.Exited && !slices.ContainsFunc(p.exits, func(e Container) bool { return e.ID == c.ID }) {
				p.exits, p.latest = append(p.exits, c), c
			}
			if len(p.exits) == 0 && (p.latest.ID == "" || c.ProbeErr != "") {
				p.latest = c
			}
		}
		if pod.Live && pod.Interim == "" && len(pod.Containers) == 0 {
			p.uids[pod.UID] = true
		}
	}
	for _, e := range o.Events {
		switch {
		case e.At.Before(p.goal.Since):
		case e.Cause == PodStarting:
			if e.Pod == p.goal.Pod {
				p.uids[e.UID] = true
			}
		case e.Cause == Unparsable && filepath.Base(e.File) == filepath.Base(p.goal.File),
			e.Cause == Rejected && e.Pod == p.goal.Pod,
			p.uids[e.UID]:
			p.events = append(p.events, e)
		}
	}
}

// newContainers returns those of a pod's containers that the new manifest may have started.
func (p *Proof) newContainers(pod Pod) []Container {
	if pod.Interim != "" {
		return nil
	}
	stale := func(c Container) bool { return slices.Contains(p.goal.Stale, c.ID) }
	return slices.DeleteFunc(slices.Clone(pod.Containers), stale)
}

// failureReason returns why the pod has failed, or "" if it may still become healthy.
func (p *Proof) failureReason(o Observation) string {
	if p.wasProved {
		return p.laterExit(o)
	}
	count := map[Cause]int{}
	for _, e := range p.events {
		count[e.Cause]++
	}
	// Init containers exit by design, so only their failures count.
	crashes := map[string]int{}
	for _, c := range p.exits {
		if c.ExitCode == 0 && !slices.ContainsFunc(p.goal.Containers, func(w Want) bool { return w.Name == c.Name }) {
			continue
		}
		crashes[c.Name]++
		// One exit may be transient. A second exit, or a back-off by the kubelet, is a crash loop.
		if n := crashes[c.Name]; n >= 4 || !p.goal.TolerateRestarts && (n >= 2 || count[CrashLoop] > 0) {
			return "it crashes: " + describeExit(c)
		}
	}
	switch {
	case count[Unparsable] > 0:
		return "the kubelet cannot use the manifest"
	case count[Rejected] > 0:
		return "the kubelet refused to admit the pod"
	case count[PullFailed] > 0:
		return "the kubelet cannot get its image"
	case count[MountFailed] > 0:
		return "the kubelet cannot mount one of its volumes"
	case count[CreateFailed] > 1:
		return "the kubelet cannot create it"
	}
	return p.refusedProbe(o)
}

// refusedProbe fails a pod that keeps answering 401, 403 or 404, since waiting changes none of those.
func (p *Proof) refusedProbe(o Observation) string {
	const patience = 3 * time.Second
	for _, pod := range o.Instances(p.goal.Pod) {
		for _, c := range p.newContainers(pod) {
			if c.ProbeStatus != http.StatusUnauthorized && c.ProbeStatus != http.StatusNotFound &&
				(c.ProbeStatus != http.StatusForbidden || p.goal.ForbidsAtFirst) {
				continue
			}
			if p.refused = cmp.Or(p.refused, o.At); o.At.Sub(p.refused) < patience {
				return ""
			}
			return "it refuses its own probes: " + c.ProbeErr
		}
	}
	p.refused = time.Time{}
	return ""
}

func (p *Proof) laterExit(o Observation) string {
	if o.Err != "" {
		return ""
	}
	containers := o.Containers(p.goal.Pod)
	for _, id := range p.current {
		i := slices.IndexFunc(containers, func(c Container) bool { return c.ID == id })
		if i < 0 {
			return "it came back, but its container has since been removed"
		}
		if containers[i].Exited {
			p.latest = containers[i]
			return "it came back, but then " + describeExit(containers[i])
		}
	}
	return ""
}

func describeExit(c Container) string {
	text := fmt.Sprintf("container %s exited with code %d", c.Name, c.ExitCode)
	if c.Message != "" {
		text += ": " + c.Message
	}
	return text
}

// checkHealth returns the goal's containers if all are healthy, and otherwise what is missing.
func (p *Proof) checkHealth(o Observation) (healthy []string, missing string) {
	if o.Err != "" {
		return nil, "the container runtime does not answer: " + o.Err
	}
	running := map[string]Container{}
	for _, pod := range o.Instances(p.goal.Pod) {
		fresh := p.newContainers(pod)
		for _, c := range pod.Containers {
			if !c.Running {
				continue
			}
			_, twice := running[c.Name]
			if twice || !slices.ContainsFunc(fresh, func(f Container) bool { return f.ID == c.ID }) {
				return nil, "an earlier pod is still running"
			}
			running[c.Name] = c
		}
	}
	for _, want := range p.goal.Containers {
		c, ok := running[want.Name]
		switch {
		case !ok && len(p.exits) > 0 && p.latest.Name == want.Name:
			return nil, describeExit(p.latest)
		case !ok && len(p.uids) == 0:
			return nil, "the kubelet has not started the pod"
		case !ok:
			return nil, fmt.Sprintf("container %s has not started", want.Name)
		case want.Differs(c) != "":
			return nil, fmt.Sprintf("container %s %s", want.Name, want.Differs(c))
		case !c.Probed || c.ProbeErr != "":
			return nil, cmp.Or(c.ProbeErr, "its probes have not been run")
		}
		healthy = append(healthy, c.ID)
	}
	return healthy, ""
}
