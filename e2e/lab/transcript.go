package lab

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// Line is a line of output and when its end arrived.
type Line struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// A transcript collects one stream of a running command.
type transcript struct {
	mu       sync.Mutex
	text     strings.Builder
	lines    []Line
	consumed int
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text.Write(data)
	for {
		line, _, whole := strings.Cut(t.text.String()[t.consumed:], "\n")
		if !whole {
			return len(data), nil
		}
		t.lines = append(t.lines, Line{At: time.Now(), Text: line})
		t.consumed += len(line) + 1
	}
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (t *transcript) wholeLines() []Line {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.lines)
}
