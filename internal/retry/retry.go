// Package retry repeats an attempt until it succeeds.
package retry

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const interval = 100 * time.Millisecond

// Final marks an attempt's error as one that further attempts would not change.
func Final(err error) error { return finalError{err} }

type finalError struct{ error }

// Until repeats an attempt until it succeeds, its error is Final or ctx ends, and then returns the attempt's last
// error. It makes at least one attempt.
func Until(ctx context.Context, attempt func(context.Context) error) error {
	var last error
	_ = wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		err := attempt(ctx)
		if final, ok := errors.AsType[finalError](err); ok {
			last = final.error
			return true, nil
		}
		// An attempt that the deadline cut short says less than the one before it.
		deadline, limited := ctx.Deadline()
		cutShort := ctx.Err() != nil || limited && !time.Now().Before(deadline)
		if err == nil || last == nil || !cutShort {
			last = err
		}
		return err == nil, nil
	})
	return last
}

// For is Until with a time limit.
func For(ctx context.Context, limit time.Duration, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return Until(ctx, attempt)
}
