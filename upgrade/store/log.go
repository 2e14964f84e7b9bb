package store

import (
	"os"
	"path/filepath"
	"sync"
)

// A Log collects the debug log of one command, and appends it to run.log once the run has a directory.
// It never fails: a run must not depend on its log.
type Log struct {
	mu      sync.Mutex
	path    string
	pending []byte
}

// maxPending bounds the memory of a command that queues for hours, or whose disk is full.
const maxPending = 1 << 20

// Write implements io.Writer.
func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) < maxPending {
		l.pending = append(l.pending, line...)
	}
	l.flush()
	return len(line), nil
}

// SaveIn sends the log, from its beginning, to a run's directory.
func (l *Log) SaveIn(dir string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.path = filepath.Join(dir, "run.log")
	l.flush()
}

func (l *Log) flush() {
	if l.path == "" || len(l.pending) == 0 {
		return
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	n, _ := file.Write(l.pending)
	l.pending = l.pending[n:]
	_ = file.Close()
}
