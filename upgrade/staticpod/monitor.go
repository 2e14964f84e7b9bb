package staticpod

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/mask"
	"kubestep/node/cri"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// A Monitor observes the node, and checks each observation against the pods that must stay healthy.
// Any method that observes can therefore return a model.Failure about one of those.
type Monitor struct {
	Node     Node
	Dir      *Directory
	Progress *model.Progress
	Timeout  time.Duration

	pods    []*monitoredPod
	stopped bool
	// last is the latest observation, and askedAt when the runtime was asked for it.
	last    watch.Observation
	askedAt time.Time
}

type monitoredPod struct {
	// name is that of the pod's manifest.
	name string
	// proof is nil while the pod is allowed to exit.
	proof   *watch.Proof
	verdict watch.Verdict
}

// Add names a pod that must stay healthy. Monitoring begins with the next MonitorAllExcept or WaitStable.
func (m *Monitor) Add(name string) { m.track(name, nil) }

// track goes on with the proof of a pod that has come back.
func (m *Monitor) track(name string, proof *watch.Proof) {
	if !m.stopped {
		m.pods = slices.DeleteFunc(m.pods, func(p *monitoredPod) bool { return p.name == name })
		m.pods = append(m.pods, &monitoredPod{name: name, proof: proof})
	}
}

// Names returns the manifests of the pods that must stay healthy.
func (m *Monitor) Names() []string {
	var names []string
	for _, p := range m.pods {
		names = append(names, p.name)
	}
	return names
}

// StopMonitoring ends all monitoring, so that nothing interrupts an undo.
func (m *Monitor) StopMonitoring() { m.pods, m.stopped = nil, true }

// RestartMonitoring is Add for each of the named pods, after StopMonitoring.
func (m *Monitor) RestartMonitoring(names []string) {
	m.stopped = false
	for _, name := range names {
		m.Add(name)
	}
}

// MonitorAllExcept allows the named pods to exit, and monitors every other one.
func (m *Monitor) MonitorAllExcept(ctx context.Context, names []string) error {
	var others []*monitoredPod
	for _, p := range m.pods {
		if slices.Contains(names, p.name) {
			p.proof = nil
		} else {
			others = append(others, p)
		}
	}
	return m.resume(ctx, others)
}

// resume monitors pods that were allowed to exit. Their exits so far are ignored.
func (m *Monitor) resume(ctx context.Context, pods []*monitoredPod) error {
	if !slices.ContainsFunc(pods, func(p *monitoredPod) bool { return p.proof == nil }) {
		return nil
	}
	o, err := m.Look(ctx)
	if err != nil {
		return resumableIfTimedOut(err)
	}
	for _, p := range pods {
		if file, _ := m.Dir.Expected.Named(p.name); p.proof == nil && file.Pod != nil {
			goal := m.goalAfter(ctx, file, o)
			goal.TolerateRestarts = true
			p.proof = watch.NewProof(goal)
		}
	}
	return nil
}

// Observe takes one look at the node, and runs the probes of the given pods.
func (m *Monitor) Observe(ctx context.Context, probed ...manifest.File) (watch.Observation, error) {
	m.askedAt = time.Now()
	m.last = m.Node.Observe(ctx, probed...)
	if ctx.Err() != nil {
		return m.last, ctx.Err()
	}
	for _, p := range m.pods {
		if p.proof == nil {
			continue
		}
		p.verdict = p.proof.Observe(m.last)
		switch {
		case p.verdict.State != watch.Failed:
		case m.Dir.checkFile(p.name) != nil:
			p.proof = nil // someone else has replaced it, which ends the run after this step
		default:
			return m.last, m.failure(p, p.verdict.Reason)
		}
	}
	return m.last, nil
}

// Look is Observe that waits for the container runtime to answer.
func (m *Monitor) Look(ctx context.Context) (watch.Observation, error) {
	for start := time.Now(); ; m.Node.Wait(ctx, ProbeInterval) {
		o, err := m.Observe(ctx)
		if err != nil || o.Err == "" {
			return o, err
		}
		if time.Since(start) > m.Timeout {
			return o, fmt.Errorf("%w after %s waiting for the container runtime: %s", errTimedOut, m.Timeout, o.Err)
		}
		m.Progress.Activityf("waiting for the container runtime")
	}
}

// Serves reports whether a manifest's pod passes its probes now, with or without an interim label.
func (m *Monitor) Serves(ctx context.Context, file manifest.File) bool {
	if file.Pod == nil {
		return false
	}
	o, _ := m.Observe(ctx, file) // a failure of another pod is reported again by the next observation
	main, running := o.Running(file.PodID(), file.Container().Name)
	return running && main.ProbeErr == ""
}

// RunningSince returns a time before which none of a pod's running containers started, as of the latest observation.
func (m *Monitor) RunningSince(pod string) (since time.Time, known bool) {
	since = m.askedAt // a container that started later is missing from the answer
	for _, c := range running(m.last, pod, anyContainer) {
		if c.Started.Before(since) {
			since = c.Started
		}
	}
	return since, m.last.Err == ""
}

// WaitStable waits until each of the named pods has passed its probes for a time.
func (m *Monitor) WaitStable(ctx context.Context, names []string, duration time.Duration, stopRequested func() bool) error {
	pods := slices.DeleteFunc(slices.Clone(m.pods), func(p *monitoredPod) bool { return !slices.Contains(names, p.name) })
	if err := m.resume(ctx, pods); err != nil {
		return err
	}
	var files []manifest.File
	for _, p := range pods {
		if p.proof != nil {
			p.proof.Extend(duration)
			files = append(files, m.fileOf(p))
		}
	}
	for start := time.Now(); len(files) > 0; {
		if _, err := m.Observe(ctx, files...); err != nil {
			return err
		}
		if err := m.Dir.Check(); err != nil {
			return err
		}
		var remaining time.Duration
		var unhealthy []string
		for _, p := range pods {
			switch limit := m.Timeout + duration; {
			case p.proof == nil || p.verdict.State == watch.Proved:
			case p.verdict.State == watch.Stabilizing:
				remaining = max(remaining, p.verdict.Remaining)
			case time.Since(start) > limit:
				return m.failure(p, fmt.Sprintf("timed out after %s waiting for it to stay healthy; last seen: %s",
					limit, p.verdict.Reason))
			default:
				unhealthy = append(unhealthy, PodName(m.fileOf(p)))
				remaining = max(remaining, 2*ProbeInterval)
			}
		}
		if len(unhealthy) > 0 {
			m.Progress.Activityf("waiting for %s to be healthy again", strings.Join(unhealthy, " and "))
		}
		if remaining == 0 {
			break
		}
		if stopRequested() {
			return model.ErrStopped
		}
		m.Node.Wait(ctx, min(remaining, stableProbeInterval))
	}
	return nil
}

// stableProbeInterval is how often a healthy pod is probed while it must stay so.
const stableProbeInterval = 500 * time.Millisecond

// goal describes a manifest's pod. An image that the runtime will not identify is compared by name.
func (m *Monitor) goal(ctx context.Context, file manifest.File) watch.Goal {
	ids := map[manifest.Image]string{}
	for _, image := range file.Images() {
		ids[image], _ = m.Node.ImageID(ctx, image)
	}
	return watch.NewGoal(file, ids)
}

// goalAfter is a goal that ignores the containers which had exited by an observation.
func (m *Monitor) goalAfter(ctx context.Context, file manifest.File, o watch.Observation) watch.Goal {
	goal := m.goal(ctx, file)
	goal.Stale, goal.Since = containerIDs(o, goal.Pod, exited), time.Now()
	return goal
}

func (m *Monitor) fileOf(p *monitoredPod) manifest.File {
	file, _ := m.Dir.Expected.Named(p.name)
	return file
}

func (m *Monitor) failure(p *monitoredPod, reason string) *model.Failure {
	failure := newFailure(m.fileOf(p), p.proof, reason)
	failure.WasProved = p.verdict.State == watch.Failed && p.proof.WasProved()
	return failure
}

// newFailure reads the pod's log at once, since the kubelet deletes it soon after the pod.
func newFailure(file manifest.File, proof *watch.Proof, reason string) *model.Failure {
	const logLines, journalLines = 30, 3
	container, events := proof.Evidence()
	secrets := mask.For(file)
	failure := &model.Failure{File: file.Name(), Pod: PodName(file), Reason: secrets.Text(reason),
		Log: secrets.Lines(cri.LogTail(container.LogPath, logLines))}
	for _, event := range events[max(0, len(events)-journalLines):] {
		failure.Journal = append(failure.Journal, secrets.Text(event.Text))
	}
	return failure
}
