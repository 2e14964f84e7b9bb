package model

import (
	"slices"

	"kubestep/cluster/etcd"
)

// A Stage is a part of a restore that every node must have ended before any begins the next.
type Stage string

// The stages.
const (
	StagePrepare Stage = "prepare"
	StageStop    Stage = "stop"
	StageReplace Stage = "replace"
	StageStart   Stage = "start"
)

// Stages returns them in order.
func Stages() []Stage { return []Stage{StagePrepare, StageStop, StageReplace, StageStart} }

// Before reports whether a stage comes earlier than another. No stage at all counts as the last.
func (s Stage) Before(other Stage) bool { return s.number() < other.number() }

func (s Stage) number() int {
	if s == "" {
		s = StageStart
	}
	return slices.Index(Stages(), s)
}

// RestoreRequest is the part of a Request that asks for a restore in stages.
type RestoreRequest struct {
	// Stage is the one to run. Without it, WithManifests runs them all, on a cluster of one member.
	Stage Stage `json:"stage,omitempty"`
	// WithManifests also takes the control plane back to the versions that it had when the snapshot was taken.
	WithManifests bool           `json:"withManifests,omitempty"`
	ID            etcd.RestoreID `json:"id,omitzero"`
	Members       []etcd.Member  `json:"members,omitempty"`
	// Prepared are the other nodes' confirmations.
	Prepared []string `json:"-"`
}

// InStages reports whether the request is for a restore in stages.
func (r RestoreRequest) InStages() bool { return r.Stage != "" || r.WithManifests }

// StagedRestore is the part of a Record that only a restore in stages has.
type StagedRestore struct {
	etcd.ClusterRestore
	// Member is the name of this node's member.
	Member string `json:"member"`
	// Settings is equal for two requests that prepare the same restore.
	Settings string `json:"settings"`
	// ManifestsHidden says that a control-plane manifest may be hidden, so that the run must not end.
	ManifestsHidden bool `json:"manifestsHidden,omitempty"`
}

// HidesManifests reports whether only this run can bring the control plane back.
func (r *Record) HidesManifests() bool { return r.Restore != nil && r.Restore.ManifestsHidden }

// NextStage returns that of the first step which has work left, or "".
func (r *Record) NextStage() Stage {
	if i := slices.IndexFunc(r.Steps, (*StepState).Pending); i >= 0 {
		return r.Steps[i].Stage
	}
	return ""
}

// StepFor returns the run's first step that has an action, or nil.
func (r *Record) StepFor(action Action) *StepState {
	if i := slices.IndexFunc(r.Steps, func(s *StepState) bool { return s.Action == action }); i >= 0 {
		return r.Steps[i]
	}
	return nil
}
