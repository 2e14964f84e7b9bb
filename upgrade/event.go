package upgrade

import (
	"fmt"
	"sync"
)

// EventKind says what an Event reports.
type EventKind string

// The kinds of event.
const (
	StepBegan EventKind = "step-began"
	StepEnded EventKind = "step-ended"
	// Activity says what is being done or awaited, until the next event.
	Activity EventKind = "activity"
	// Notice is something that the operator should know.
	Notice EventKind = "notice"
)

// Event is a piece of progress.
type Event struct {
	Kind EventKind
	// Step is set for StepBegan and StepEnded, and Text for the others.
	Step Step
	Text string
}

// events passes progress on, one event at a time and without repeats.
type events struct {
	to   func(Event)
	mu   sync.Mutex
	last string
}

func (e *events) send(event Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.to == nil || event.Kind == Activity && event.Text == e.last {
		return
	}
	e.last = event.Text
	e.to(event)
}

func (e *events) activityf(format string, args ...any) {
	e.send(Event{Kind: Activity, Text: fmt.Sprintf(format, args...)})
}

func (e *events) noticef(format string, args ...any) {
	e.send(Event{Kind: Notice, Text: fmt.Sprintf(format, args...)})
}
