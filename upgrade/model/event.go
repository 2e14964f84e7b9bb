package model

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
)

// EventKind says what an Event reports.
type EventKind string

// The kinds of event.
const (
	StepBegan EventKind = "step-began"
	// UndoBegan is like StepBegan, for a step that is being undone.
	UndoBegan EventKind = "undo-began"
	StepEnded EventKind = "step-ended"
	// Activity says what is being done or awaited, until the next event.
	Activity EventKind = "activity"
	// Notice is something that the operator should know.
	Notice EventKind = "notice"
)

// Event is a piece of progress.
type Event struct {
	Kind EventKind
	// Text is set for Activity and Notice, and Step for the others.
	Step Step
	Text string
}

// Progress passes events on, one at a time and without repeats.
type Progress struct {
	OnEvent func(Event)

	mu   sync.Mutex
	last string
}

// Send passes an event on, and reports whether it was new. It does not log it.
func (p *Progress) Send(event Event) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if event.Kind == Activity && event.Text == p.last {
		return false
	}
	p.last = event.Text
	if p.OnEvent != nil {
		p.OnEvent(event)
	}
	return true
}

// Activityf sends an Activity and logs it, so its text must hold no secret.
func (p *Progress) Activityf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if p.Send(Event{Kind: Activity, Text: text}) {
		slog.Debug(text)
	}
}

// Noticef sends a Notice. It is not logged, since it may quote a hook's output or a manifest.
func (p *Progress) Noticef(format string, args ...any) {
	p.Send(Event{Kind: Notice, Text: fmt.Sprintf(format, args...)})
}

// Indent indents each line of a text that a message quotes.
func Indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}
