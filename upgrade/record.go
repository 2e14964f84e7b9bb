package upgrade

import (
	"slices"
	"time"
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	// OutcomeUnfinished runs are under way, or were interrupted; the same command picks them up.
	OutcomeUnfinished Outcome = "unfinished"
	OutcomeDone       Outcome = "done"
	// OutcomeRefused runs ended before they changed anything.
	OutcomeRefused Outcome = "refused"
	// OutcomeUndone runs had a step fail, and proved its undo.
	OutcomeUndone Outcome = "undone"
	// OutcomeFailed runs left the node in need of a person.
	OutcomeFailed Outcome = "failed"
	// OutcomeSuperseded runs were unfinished when a later one took over.
	OutcomeSuperseded Outcome = "superseded"
)

// Run is one execution of a plan.
type Run struct {
	// ID counts up from 1 on each node. It is empty for a run that had nothing to do.
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Command is the command line, quoted for a shell.
	Command string    `json:"command"`
	Who     string    `json:"who"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Outcome Outcome   `json:"outcome"`
	// Error says why the run did not get done, and Hint what to do next.
	Error string `json:"error,omitempty"`
	Hint  string `json:"hint,omitempty"`
	// Dir holds the run's record, backups and snapshots.
	Dir   string `json:"-"`
	Steps []Step `json:"-"`
}

// Unfinished reports whether the run is under way or was interrupted.
func (r Run) Unfinished() bool { return r.Outcome == OutcomeUnfinished }

// Changed reports whether the run has left anything other than it found it.
func (r Run) Changed() bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool {
		return s.Result == Done || s.Result == Failed || s.Result == Planned && !s.Started.IsZero()
	})
}

// recordFormat is the version of run.json that this release writes.
const recordFormat = 1

// A record is a run as run.json holds it.
type record struct {
	Format int `json:"format"`
	Run
	Request      string `json:"request"`
	Fingerprint  string `json:"fingerprint"`
	ManifestsDir string `json:"manifestsDir"`
	// Watched names the manifests whose pods were up, and must be so at the end.
	Watched []string `json:"watched,omitempty"`
	// ClusterWorked says that the cluster had an API and leaders before the run, which is then to blame if it no longer does.
	ClusterWorked bool `json:"clusterWorked,omitempty"`
	// Alone says that the cluster has no other API server.
	Alone bool `json:"alone,omitempty"`
	// Cause is why steps are being undone.
	Cause string  `json:"cause,omitempty"`
	Tasks []*task `json:"steps"`
}

func (r *record) run() Run {
	run := r.Run
	run.Steps = stepsOf(r.Tasks)
	return run
}

// begun reports whether the run may have changed anything.
func (r *record) begun() bool {
	return slices.ContainsFunc(r.Tasks, func(t *task) bool { return t.Phase != notBegun })
}
