package upgrade

import (
	"context"
	"time"
)

// An attempt repeats a check in the background until it succeeds. A nil one is idle.
type attempt struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func keepTrying(ctx context.Context, check func(context.Context) error) *attempt {
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(a.done)
		a.err = retry(ctx, check)
	}()
	return a
}

// retry repeats a check until it succeeds or ctx ends, and then gives its last complaint.
func retry(ctx context.Context, check func(context.Context) error) error {
	var last error
	for {
		err := check(ctx)
		if err == nil || last == nil || ctx.Err() == nil {
			last = err
		}
		if err == nil || sleep(ctx, 100*time.Millisecond) != nil {
			return last
		}
	}
}

func (a *attempt) succeeded() bool {
	select {
	case <-a.done:
		return a.err == nil
	default:
		return false
	}
}

// abandon ends the attempt, and gives what it lacked.
func (a *attempt) abandon() error {
	if a == nil {
		return nil
	}
	a.cancel()
	<-a.done
	return a.err
}
