package isolation

import (
	"strings"
	"sync"
)

// A tail keeps the end of what a process prints.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(data []byte) (int, error) {
	const kept = 256 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.data = append(t.data, data...); len(t.data) > 2*kept {
		t.data = append(t.data[:0], t.data[len(t.data)-kept:]...)
	}
	return len(data), nil
}

func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.FieldsFunc(string(t.data), func(r rune) bool { return r == '\n' })
}
