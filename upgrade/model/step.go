package model

import (
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/mask"
)

// Action is the kind of a step.
type Action string

// The actions.
const (
	ActionNone    Action = "none"    // the pod is as it should be
	ActionSwap    Action = "swap"    // change a manifest, and prove the new pod
	ActionRestart Action = "restart" // prove a new pod from the same manifest
	ActionWrite   Action = "write"   // change a manifest in a way that leaves its pod running
	ActionRemove  Action = "remove"  // delete a manifest, and see its pod go
	ActionRestore Action = "restore" // replace etcd's data with a snapshot

	ActionEnableDowngrade Action = "enable-etcd-downgrade" // have etcd keep its data readable by the minor before
	ActionCancelDowngrade Action = "cancel-etcd-downgrade"

	// These are the steps of a restore in stages.
	ActionUnpack      Action = "unpack-snapshot"
	ActionStopAll     Action = "stop-control-plane"
	ActionReplaceData Action = "replace-etcd-data"
	ActionStart       Action = "start" // prove a pod whose manifest was hidden

	ActionRenewCerts    Action = "renew-certs"
	ActionKubeadmConfig Action = "kubeadm-config"
	ActionFinish        Action = "finish"
	ActionAddon         Action = "addon" // change an add-on's objects, and wait for its rollout

	ActionDrain    Action = "drain"
	ActionKubelet  Action = "kubelet" // restart the kubelet into another binary
	ActionUncordon Action = "uncordon"
)

// Result is how far a step has come.
type Result string

// The results.
const (
	Planned    Result = "planned"
	Unchanged  Result = "unchanged"
	Done       Result = "done"
	RolledBack Result = "rolled-back"
	Failed     Result = "failed"
	Skipped    Result = "skipped"
)

// Step is one part of a plan or a run, as the operator sees it.
type Step struct {
	Component manifest.Component `json:"component"`
	// From and To are images, or for a step of kubeadm's, the values in its records.
	From   string `json:"from"`
	To     string `json:"to"`
	Result Result `json:"result"`
	Action Action `json:"action"`
	// File is the manifest's name.
	File string `json:"file,omitempty"`
	// Before and After are the manifest on each side of the step. Data is nil where there is no such file.
	Before manifest.File `json:"-"`
	After  manifest.File `json:"-"`
	// Files are the changes to other files that the pod reads, or to an add-on's objects by their API paths.
	Files []FileChange `json:"files,omitempty"`
	// Notes name every state that the node passes through on the way.
	Notes []string `json:"notes,omitempty"`

	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Snapshot is the path of the etcd snapshot taken before the step.
	Snapshot string `json:"snapshot,omitempty"`
	// Error says why the step failed. Log is then the end of the component's own
	// log, and Journal what the kubelet had to say.
	Error   string   `json:"error,omitempty"`
	Log     []string `json:"log,omitempty"`
	Journal []string `json:"journal,omitempty"`
}

// Diff returns the step's change to its manifest as a unified diff, or "".
func (s Step) Diff() string { return mask.Diff(s.File, s.Before.Data, s.After.Data) }

// A Phase says what a step is about to do. It is saved before any effect that it names.
// The stored values are part of the history's format. docs/architecture.md has a diagram.
type Phase string

// The phases.
const (
	NotBegun     Phase = ""
	Preparing    Phase = "preparing" // nothing that the cluster relies on has changed
	Stopping     Phase = "retiring"  // the interim manifest may be on disk
	Starting     Phase = "starting"  // After may be on disk
	UndoStopping Phase = "undoing"   // as Stopping, on the way back
	UndoStarting Phase = "reverting" // as Starting, on the way back
	Ended        Phase = "ended"
)

// StepState is a step with all that is needed to carry it out or to resume it. All of it is saved.
type StepState struct {
	Step
	// Pod is the pod's "namespace/name".
	Pod string `json:"pod,omitempty"`
	// WasUp says that the pod passed its probes when the plan was made.
	WasUp bool `json:"wasUp,omitempty"`
	// Repairs says that the step mends what keeps the cluster from answering, although the pod is up.
	Repairs bool `json:"repairs,omitempty"`
	// Version is what the step moves the component to, if that is known.
	Version      manifest.Version `json:"version,omitzero"`
	TakeSnapshot bool             `json:"takeSnapshot,omitempty"`
	// DisarmsAlarm says that etcd's NOSPACE alarm is disarmed once the member is back.
	DisarmsAlarm bool `json:"disarmsAlarm,omitempty"`
	// StandIn says that a second API server serves during the step, and StandInOptional that the step can do without.
	StandIn         bool `json:"standIn,omitempty"`
	StandInOptional bool `json:"standInOptional,omitempty"`
	// StandInEtcd are the other members, which a stand-in uses while this node's member is replaced.
	StandInEtcd []string `json:"standInEtcd,omitempty"`
	// EarlierStandIn says that the stand-in is that of an earlier step, and so runs the old manifest.
	EarlierStandIn bool `json:"earlierStandIn,omitempty"`
	// StartDelay is for the stand-in to take over the old API server's watches, before the new one starts beside it.
	StartDelay time.Duration `json:"startDelayNs,omitempty"`
	// KeepsLease says that the controller manager's lease is left for the new pod, since other nodes have yet to be changed.
	KeepsLease bool `json:"keepsLease,omitempty"`
	// Source is the snapshot to restore.
	Source string `json:"source,omitempty"`
	// Stage is set for the steps of a restore in stages.
	Stage Stage `json:"stage,omitempty"`
	KubeadmStep
	// Kubelet is set for the step that restarts it, and Drain for the one that drains the node.
	Kubelet KubeletStep   `json:"kubelet,omitzero"`
	Drain   cluster.Drain `json:"drain,omitzero"`

	Phase Phase `json:"phase,omitempty"`
	// Wrote says that the kubelet may have seen After.
	Wrote bool `json:"wrote,omitempty"`
	// Stale lists the pod's containers from before the latest write, which was made after Since.
	Stale []string  `json:"stale,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Revision is etcd's revision before its step. The member must come back with no less.
	Revision int64 `json:"revision,omitempty"`
	// PastNoReturn says that the older etcd could no longer read the data when the step was verified.
	PastNoReturn bool `json:"pastNoReturn,omitempty"`
	// AfterHookPending says that --after-step has yet to run.
	AfterHookPending bool `json:"hookOwed,omitempty"`
}

// LeaseKeptFor is how long a step with KeepsLease waits for its new pod, from the write of the manifest.
const LeaseKeptFor = 2 * time.Second

// Begun reports whether the step may have changed anything.
func (s *StepState) Begun() bool { return s.Phase != NotBegun }

// InProgress reports whether the step, or its undo, has begun and not ended.
func (s *StepState) InProgress() bool { return s.Phase != NotBegun && s.Phase != Ended }

// Pending reports whether the step has work left.
func (s *StepState) Pending() bool { return s.Result == Planned || s.InProgress() }

// Undoing reports whether the step is being undone.
func (s *StepState) Undoing() bool { return s.Phase == UndoStopping || s.Phase == UndoStarting }

// StartsPod reports whether the step ends with a new pod.
func (s *StepState) StartsPod() bool {
	return s.Action == ActionSwap || s.Action == ActionRestart || s.Action == ActionRestore || s.Action == ActionStart
}

// Restores reports whether the step is part of a restore of either kind.
func (s *StepState) Restores() bool { return s.Action == ActionRestore || s.Stage != "" }

// StopsPod reports whether the step stops the pod, if there is one.
func (s *StepState) StopsPod() bool { return s.StartsPod() || s.Action == ActionRemove }

// InterruptsAPI reports whether this node serves no API while the step is in progress.
func (s *StepState) InterruptsAPI() bool {
	return s.StopsPod() && (s.Component == manifest.APIServer || s.Component == manifest.Etcd) || s.Kubelet.RestartsControlPlane
}

// NeedsProof reports whether the node's pods and the cluster must be seen to work after the step.
func (s *StepState) NeedsProof() bool { return s.StartsPod() || s.Action == ActionKubelet }

// PausesClients reports whether the step stops the node's controller manager and scheduler before its API server.
// They would otherwise hold their leases while cut off, and their watches would back off for up to a minute.
func (s *StepState) PausesClients() bool {
	return s.InterruptsAPI() && s.StartsPod() && s.WasUp && !s.Repairs && !s.StandIn && !s.Restores()
}

// IsRepair reports whether the step brings back something that is down, or may be. A repair needs no API server.
func (s *StepState) IsRepair() bool {
	wasDown := s.File != "" && !s.WasUp && (s.Before.Data != nil || s.Component.IsControlPlane())
	return wasDown || s.Repairs || s.InProgress() || s.Restores()
}

// ActsAs returns the release that the component behaves as after the step.
func (s *StepState) ActsAs() manifest.Version { return s.Version.ActingAs(s.After.EmulatedVersion()) }

// Minors counts the minor releases by which the step moves what its component behaves as. It is 0 when that is unknown.
func (s *StepState) Minors() int {
	return s.minorsBetween(manifest.Image(s.From).Version().ActingAs(s.Before.EmulatedVersion()), s.ActsAs())
}

// ImageMinors is like Minors, but ignores --emulated-version.
func (s *StepState) ImageMinors() int {
	return s.minorsBetween(manifest.Image(s.From).Version(), s.Version)
}

// ChangesMinor reports whether either of those is other than 0.
func (s *StepState) ChangesMinor() bool { return s.Minors() != 0 || s.ImageMinors() != 0 }

func (s *StepState) minorsBetween(from, to manifest.Version) int {
	if s.File == "" || from.IsZero() || to.IsZero() {
		return 0
	}
	return to.MinorsAfter(from)
}
