package report

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"kubestep/upgrade/model"
)

// Progress shows a run's events: on a terminal as one live line for each step, and
// elsewhere as a plain line for each event. It prints from a goroutine of its own, so
// that a stalled SSH connection or a stopped terminal never holds a run up.
type Progress struct {
	w     *Writer
	start time.Time
	wake  chan struct{}

	mu    sync.Mutex
	queue []func()

	// These belong to the printing goroutine.
	step, activity string
	since          time.Time
	drawn          bool
}

// NewProgress starts a display, which lasts as long as the process.
func NewProgress(w *Writer) *Progress {
	p := &Progress{w: w, start: time.Now(), wake: make(chan struct{}, 1)}
	go p.print()
	return p
}

// Show takes an event, and returns at once.
func (p *Progress) Show(event model.Event) {
	at := time.Now()
	p.enqueue(func() { p.show(at, event) })
}

// Write takes a line of the debug log, and returns at once.
func (p *Progress) Write(line []byte) (int, error) {
	text := string(line)
	p.enqueue(func() {
		p.erase()
		p.w.Printf("%s", text)
	})
	return len(line), nil
}

// Pause clears the live line and waits, though not for ever, until all has been printed.
func (p *Progress) Pause() {
	done := make(chan struct{})
	p.enqueue(func() {
		p.step, p.activity = "", ""
		p.erase()
		close(done)
	})
	select {
	case <-done:
	case <-time.After(5 * time.Second):
	}
}

func (p *Progress) enqueue(do func()) {
	p.mu.Lock()
	p.queue = append(p.queue, do)
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Progress) print() {
	for {
		var tick <-chan time.Time
		if p.drawn {
			tick = time.After(100 * time.Millisecond)
		}
		select {
		case <-p.wake:
		case <-tick:
		}
		p.mu.Lock()
		queue := p.queue
		p.queue = nil
		p.mu.Unlock()
		for _, do := range queue {
			do()
		}
		p.draw()
	}
}

var resultColors = map[model.Result]Color{model.Done: Green, model.RolledBack: Yellow, model.Failed: Red}

func (p *Progress) show(at time.Time, event model.Event) {
	line, step := event.Text, event.Step
	switch event.Kind {
	case model.StepBegan, model.UndoBegan:
		line = fmt.Sprintf("%s: %s", step.Component, Change(step))
		if event.Kind == model.UndoBegan {
			line = fmt.Sprintf("%s: undoing", step.Component)
		}
		p.step, p.activity, p.since = string(step.Component), "", step.Started
	case model.StepEnded:
		line = fmt.Sprintf("%s: %s in %s", step.Component, step.Result, Seconds(step.Ended.Sub(step.Started)))
		p.step, p.activity = "", ""
	case model.Activity:
		if p.activity = event.Text; p.step == "" {
			p.since = at
		}
	}

	p.erase()
	switch {
	case !p.w.IsTerminal():
		p.w.Paragraph(fmt.Sprintf("[%6s] ", Seconds(at.Sub(p.start))), "         ", line)
	case event.Kind == model.StepEnded:
		p.w.Printf("%-23s %6s  %s\n", Clean(string(step.Component)), Seconds(step.Ended.Sub(step.Started)),
			p.w.Paint(resultColors[step.Result], string(step.Result)))
	case event.Kind == model.Notice:
		p.w.Paragraph(p.w.Paint(Yellow, "note: "), "      ", line)
	}
}

func (p *Progress) draw() {
	if !p.w.IsTerminal() || p.step == "" && p.activity == "" {
		return
	}
	text := fmt.Sprintf("%s (%s)", p.activity, Seconds(time.Since(p.since)))
	if p.step != "" {
		text = fmt.Sprintf("%-23s %6s  %s", p.step, Seconds(time.Since(p.since)), p.activity)
	}
	// A line that wrapped could not be erased.
	line := []rune(Clean(text))
	if len(line) >= p.w.width {
		line = slices.Concat(line[:max(0, p.w.width-4)], []rune("..."))
	}
	p.w.Printf("\r%s\x1b[K", string(line))
	p.drawn = true
}

func (p *Progress) erase() {
	if p.drawn {
		p.w.Printf("\r\x1b[K")
		p.drawn = false
	}
}

// Seconds writes a duration to a tenth of a second.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }
