package watch

import "time"

const (
	// manifestReadTime is how long the kubelet gets to read a manifest and log its reaction.
	manifestReadTime = 300 * time.Millisecond
	// teardownTimeout ends the wait for a stopped pod's teardown. Continuing early is safe:
	// at worst, the kubelet delays the next pod by 10 to 15 s.
	teardownTimeout = 10 * time.Second
)

// Termination follows a pod's termination, from when its manifest was removed or replaced by an
// interim one until the kubelet can start the next pod without delay.
type Termination struct {
	pod, interim   string
	first, stopped time.Time
}

// NewTermination starts to follow a pod. Interim is the label of the manifest now on disk, if any.
func NewTermination(pod, interim string) *Termination {
	return &Termination{pod: pod, interim: interim}
}

// Observe judges the next observation: Waiting, Gone or Replaced.
func (d *Termination) Observe(o Observation) Verdict {
	if d.first.IsZero() {
		d.first = o.At
	}
	if o.Err != "" {
		return Verdict{State: Waiting, Reason: "the container runtime does not answer: " + o.Err}
	}
	var old, replaced, lingering bool
	for _, pod := range o.Instances(d.pod) {
		isInterim := d.interim != "" && pod.Interim == d.interim
		old = old || pod.Live && !isInterim
		replaced = replaced || pod.Live && isInterim
		lingering = lingering || pod.Terminating
	}
	if old || replaced {
		d.stopped = time.Time{}
	} else if d.stopped.IsZero() {
		d.stopped = o.At
	}
	remaining := manifestReadTime - o.At.Sub(d.first)
	if lingering {
		remaining = max(remaining, teardownTimeout-o.At.Sub(d.stopped))
	}
	switch {
	case old:
		return Verdict{State: Waiting, Reason: "the old pod has not stopped"}
	case replaced:
		return Verdict{State: Replaced, Reason: "the interim pod has started"}
	case remaining > 0:
		return Verdict{State: Waiting, Reason: "the kubelet is tearing the old pod down", Remaining: remaining}
	}
	return Verdict{State: Gone}
}

// InterimLabels returns the labels that mark an interim pod: the old pod with a label added, which makes the
// kubelet stop the old one. There are two, so that an interim pod which has started can be stopped in the same way.
func InterimLabels() []string { return []string{"kubestep/interim", "kubestep/interim-again"} }
