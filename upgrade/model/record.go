package model

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	// OutcomeUnfinished runs are under way, or were interrupted; the same command resumes them.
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

// Summary says who began a run and how it ended.
type Summary struct {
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
	// Dir holds the run's record, log, backups and snapshots.
	Dir string `json:"-"`
}

// Unfinished reports whether the run is under way or was interrupted.
func (s Summary) Unfinished() bool { return s.Outcome == OutcomeUnfinished }

// RecordFormat is the version of run.json that this release writes.
const RecordFormat = 2

// A Record is the durable state of one run, as run.json holds it.
type Record struct {
	Format int `json:"format"`
	Summary
	// Request is the identity of the request that began the run.
	Request      string `json:"request"`
	Fingerprint  string `json:"fingerprint"`
	ManifestsDir string `json:"manifestsDir"`
	// Watched names the manifests whose pods were up, and must be so at the end.
	Watched []string `json:"watched,omitempty"`
	// Worked lists the components that did their work for the cluster before the run: the API server answered, and
	// the others had a leader.
	Worked []manifest.Component `json:"worked,omitempty"`
	// Baseline is what else worked.
	Baseline cluster.Baseline `json:"baseline,omitzero"`
	// OnlyAPIServer says that the cluster has no other API server than this node's.
	OnlyAPIServer bool `json:"alone,omitempty"`
	// APIHooks are the run's own, or those of the run that it resumes, rolls back or repairs.
	APIHooks APIHooks `json:"apiHooks,omitzero"`
	// AfterUpPending says that the first of those may have run, and the second has not run since.
	AfterUpPending bool `json:"afterUpPending,omitempty"`
	// Reversible is the run's --reversible.
	Reversible bool `json:"reversible,omitempty"`
	// Restore is set for a restore in stages.
	Restore *StagedRestore `json:"restore,omitempty"`
	// Keep is the run's --keep.
	Keep int `json:"keep,omitempty"`
	// UndoCause says why steps are being undone. Once it is set, no further step is carried out.
	UndoCause string       `json:"cause,omitempty"`
	Steps     []*StepState `json:"steps"`
}

// Unfinished returns the newest record if its run is unfinished, and otherwise nil. No other run can be.
func Unfinished(records []*Record) *Record {
	if n := len(records); n > 0 && records[n-1].Unfinished() {
		return records[n-1]
	}
	return nil
}

// Close sets how the run ended, and forgets the token that only a resumed run would need.
func (r *Record) Close(outcome Outcome) { r.Outcome, r.Baseline.Token = outcome, "" }

// UncommittedRuns returns the reversible upgrades that have changed something since the last commit, oldest first.
// It leaves out those after which the node has gone back.
func UncommittedRuns(records []*Record) (runs []*Record) {
	for i, r := range records {
		stands := func(raised *StepState) bool {
			lowers := func(s *StepState) bool { return s.File == raised.File && s.Result == Done && s.ImageMinors() < 0 }
			ends := func(later *Record) bool {
				return later.Kind == KindCommit && later.Outcome == OutcomeDone || later.HasStep(lowers)
			}
			return raised.Result == Done && raised.ImageMinors() > 0 && !slices.ContainsFunc(records[i+1:], ends)
		}
		if r.Reversible && r.HasStep(stands) {
			runs = append(runs, r)
		}
	}
	return runs
}

// Begun reports whether the run may have changed anything.
func (r *Record) Begun() bool { return r.HasStep((*StepState).Begun) }

// InProgress reports whether a step, or its undo, has begun and not ended.
func (r *Record) InProgress() bool { return r.HasStep((*StepState).InProgress) }

// Changed reports whether the run has left anything other than it found it.
func (r *Record) Changed() bool {
	return r.HasStep(func(s *StepState) bool {
		return s.Result == Done || s.Result == Failed || s.Result == Planned && !s.Started.IsZero()
	})
}

// LastBegun returns the latest step that has begun, or nil.
func (r *Record) LastBegun() *StepState {
	for _, step := range slices.Backward(r.Steps) {
		if step.Begun() {
			return step
		}
	}
	return nil
}

// Describe returns a copy of the steps, as the operator sees them.
func (r *Record) Describe() []Step {
	steps := make([]Step, len(r.Steps))
	for i, state := range r.Steps {
		steps[i] = state.Step
	}
	return steps
}

// Clone returns a copy whose fields and steps can be set without changing the original.
func (r *Record) Clone() *Record {
	clone := *r
	clone.Steps = nil
	if r.Restore != nil {
		clone.Restore = new(*r.Restore)
	}
	for _, step := range r.Steps {
		copied := new(*step)
		copied.Files = slices.Clone(step.Files)
		clone.Steps = append(clone.Steps, copied)
	}
	return &clone
}

// BeforePath returns where the run keeps a step's manifest from before the step.
func (r *Record) BeforePath(step *StepState) string { return r.pathFor(step, "before-"+step.File) }

// AfterPath returns where the run keeps the manifest that a step writes.
func (r *Record) AfterPath(step *StepState) string { return r.pathFor(step, "after-"+step.File) }

// FilePaths returns where the run keeps the two sides of one of a step's Files.
func (r *Record) FilePaths(step *StepState, i int) (before, after string) {
	name := fmt.Sprintf("%d-%s", i+1, filepath.Base(step.Files[i].Path))
	return r.pathFor(step, "file-before-"+name), r.pathFor(step, "file-after-"+name)
}

// KeptPath returns where the run keeps a file from before one of the steps that have no undo.
func (r *Record) KeptPath(step *StepState, name string) string {
	return filepath.Join(r.pathFor(step, "before"), name)
}

// SnapshotPath returns where the run keeps the etcd snapshot from before a step.
func (r *Record) SnapshotPath(step *StepState) string { return r.pathFor(step, "etcd.db") }

// RestoreNotePath returns the path of the shell script that puts the run's manifests back without kubestep.
func (r *Record) RestoreNotePath() string { return filepath.Join(r.Dir, "RESTORE.txt") }

func (r *Record) pathFor(step *StepState, name string) string {
	return filepath.Join(r.Dir, fmt.Sprintf("%d-%s", slices.Index(r.Steps, step)+1, name))
}

// SkewMoves returns the changes of Kubernetes version that steps have yet to make, and the step of each.
func SkewMoves(node string, steps []*StepState) (moves []skew.Move, by []*StepState) {
	for _, s := range steps {
		if s.Pending() && !s.Undoing() && s.Action == ActionSwap && s.Component.IsKubernetes() && !s.Version.IsZero() {
			emulated := s.After.EmulatedVersion()
			moves = append(moves, skew.Move{Node: node, Component: s.Component, To: s.Version, Emulated: &emulated})
			by = append(by, s)
		}
	}
	return moves, by
}

// HasStep reports whether any of the run's steps matches.
func (r *Record) HasStep(matches func(*StepState) bool) bool {
	return slices.ContainsFunc(r.Steps, matches)
}
