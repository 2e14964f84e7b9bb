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

// Result reports whether the attempts have ended, and with what error. It does not wait.
func (b *Background) Result() (ended bool, err error) {
	if b == nil {
		return false, nil
	}
	select {
	case <-b.done:
		return true, b.err
	default:
		return false, nil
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
