package watch

import "time"

// State is how far a pod has come.
type State string

// The states of a Proof, where only Failed is final, and of a Termination.
const (
	Waiting     State = "waiting"
	Stabilizing State = "holding" // healthy, but not yet for long enough
	Proved      State = "back"
	Failed      State = "failed"

	Gone     State = "gone"
	Replaced State = "replaced" // by the interim pod
)

// Verdict is the judgement of one observation.
type Verdict struct {
	State State
	// Reason says what is awaited, or what went wrong.
	Reason string
	// Remaining is how long it takes for State to change if the node stays as it is.
	// It is zero when only a change on the node can change State.
	Remaining time.Duration
}
