package upgrade

import (
	"path/filepath"
	"time"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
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

	ActionRenewCerts    Action = "renew-certs"
	ActionKubeadmConfig Action = "kubeadm-config"
	ActionFinish        Action = "finish"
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

// Step is one part of a plan or a run.
type Step struct {
	Component manifest.Component `json:"component"`
	// From and To are images, or for a step of kubeadm's, the values in its records.
	From   string `json:"from"`
	To     string `json:"to"`
	Result Result `json:"result"`
	Action Action `json:"action"`
	// File is the manifest's name. Before and After are its content; nil means that there is no such file.
	File   string `json:"file,omitempty"`
	Before []byte `json:"-"`
	After  []byte `json:"-"`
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
func (s Step) Diff() string { return manifest.Diff(s.File, s.Before, s.After) }

// A phase is the intent that was last recorded for a step. See docs/architecture.md.
type phase string

const (
	notBegun  phase = ""
	preparing phase = "preparing" // nothing that the cluster relies on has changed
	retiring  phase = "retiring"  // the interim manifest may be on disk
	starting  phase = "starting"  // After may be on disk
	undoing   phase = "undoing"   // as retiring, on the way back
	reverting phase = "reverting" // as starting, on the way back
	ended     phase = "ended"
)

// A task is a step with all that a run needs to carry it out, or to pick it up again.
type task struct {
	Step
	// Pod is the pod's "namespace/name".
	Pod string `json:"pod,omitempty"`
	// WasUp says that the pod passed its probes when the plan was made.
	WasUp bool `json:"wasUp,omitempty"`
	// Version is what the step moves the component to, if that is known.
	Version      manifest.Version `json:"version,omitzero"`
	TakeSnapshot bool             `json:"takeSnapshot,omitempty"`
	StandIn      bool             `json:"standIn,omitempty"`
	// Source is the snapshot to restore.
	Source  string           `json:"source,omitempty"`
	Changes []kubeadm.Change `json:"changes,omitempty"`
	Kubeadm kubeadm.Binary   `json:"kubeadm,omitzero"`
	Patches string           `json:"patches,omitempty"`

	Phase phase `json:"phase,omitempty"`
	// Wrote says that the kubelet may have seen After.
	Wrote bool `json:"wrote,omitempty"`
	// Stale lists the pod's containers from before the latest write, which was made after Since.
	Stale []string  `json:"stale,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// HookOwed says that --after-step has yet to run.
	HookOwed bool `json:"hookOwed,omitempty"`
}

func (t *task) pending() bool  { return t.Result == Planned || t.inFlight() }
func (t *task) inFlight() bool { return t.Phase != notBegun && t.Phase != ended }
func (t *task) goingBack() bool {
	return t.Phase == undoing || t.Phase == reverting
}

// restartsPod reports whether the step ends with a new pod.
func (t *task) restartsPod() bool {
	return t.Action == ActionSwap || t.Action == ActionRestart || t.Action == ActionRestore
}

// carriesOthers reports whether other components fail while this step's is away.
func (t *task) carriesOthers() bool {
	return t.restartsPod() && (t.Component == manifest.APIServer || t.Component == manifest.Etcd)
}

func (t *task) before(dir string) manifest.File { return parse(filepath.Join(dir, t.File), t.Before) }
func (t *task) after(dir string) manifest.File  { return parse(filepath.Join(dir, t.File), t.After) }

// minors counts the minor releases by which the step moves its component; 0 when that is unknown.
func (t *task) minors() int {
	from := manifest.Image(t.From).Version()
	if t.File == "" || from.IsZero() || t.Version.IsZero() {
		return 0
	}
	return t.Version.MinorsAfter(from)
}

func stepsOf(tasks []*task) []Step {
	steps := make([]Step, len(tasks))
	for i, t := range tasks {
		steps[i] = t.Step
	}
	return steps
}
