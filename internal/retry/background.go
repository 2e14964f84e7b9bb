package retry

import "context"

// A Background repeats an attempt in a goroutine of its own until it succeeds.
type Background struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// Start begins to repeat an attempt. The caller must call Stop.
func Start(ctx context.Context, attempt func(context.Context) error) *Background {
	ctx, cancel := context.WithCancel(ctx)
	b := &Background{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		b.err = Until(ctx, attempt)
	}()
	return b
}

// Succeeded reports whether an attempt has succeeded. It does not wait.
func (b *Background) Succeeded() bool {
	select {
	case <-b.done:
		return b.err == nil
	default:
		return false
	}
}

// Stop ends the attempts, and returns the last one's error. On a nil Background it does nothing.
func (b *Background) Stop() error {
	if b == nil {
		return nil
	}
	b.cancel()
	<-b.done
	return b.err
}
