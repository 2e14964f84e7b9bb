package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var errRefused = errors.New("connection refused")

func TestUntilStopsAtTheFirstSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		err := Until(t.Context(), func(context.Context) error {
			attempts++
			if attempts < 3 {
				return errRefused
			}
			return nil
		})
		if err != nil || attempts != 3 {
			t.Errorf("got %v after %d attempts, want success after 3", err, attempts)
		}
	})
}

func TestUntilMakesOneAttemptAfterItsContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Until(ctx, func(context.Context) error { return errRefused }); !errors.Is(err, errRefused) {
		t.Errorf("got %v, want the attempt's error", err)
	}
}

func TestForReturnsTheLastErrorThatTheDeadlineDidNotCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, attempts := time.Now(), 0
		err := For(t.Context(), time.Minute, func(ctx context.Context) error {
			attempts++
			if attempts == 1 {
				return errRefused
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if took := time.Since(start); !errors.Is(err, errRefused) || took != time.Minute {
			t.Errorf("got %v after %s, want the first error after a minute", err, took)
		}
	})
}
