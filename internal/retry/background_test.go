package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackgroundRepeatsUntilItSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error)
		b := Start(t.Context(), func(context.Context) error { return <-results })
		for _, result := range []error{errRefused, errRefused, nil} {
			if succeeded(b) {
				t.Fatal("it has succeeded before any attempt did")
			}
			results <- result
			synctest.Wait()
		}
		if !succeeded(b) {
			t.Error("it has not succeeded, although an attempt did")
		}
		if err := b.Stop(); err != nil || !succeeded(b) {
			t.Errorf("after a success, Stop returns %v and Succeeded %v", err, succeeded(b))
		}
	})
}

func TestBackgroundEndsWithTheLastErrorThatItsEndDidNotCause(t *testing.T) {
	for name, cancelFirst := range map[string]bool{"stopped": false, "cancelled, and then stopped": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				attempts, returned := 0, false
				b := Start(ctx, func(ctx context.Context) error {
					attempts++
					if attempts == 1 {
						return errRefused
					}
					<-ctx.Done()
					returned = true
					return ctx.Err()
				})
				time.Sleep(time.Minute) // on the fake clock, so that the second attempt is under way
				if cancelFirst {
					cancel()
					synctest.Wait()
					if !returned {
						t.Error("the attempt has outlived its context")
					}
				}
				for range 2 {
					if err := b.Stop(); !errors.Is(err, errRefused) || !returned || succeeded(b) {
						t.Errorf("got %v; the attempt has returned: %v; Succeeded: %v", err, returned, succeeded(b))
					}
				}
			})
		})
	}
}

func TestABackgroundThatWasNeverStartedCanBeStopped(t *testing.T) {
	var b *Background
	if err := b.Stop(); err != nil {
		t.Errorf("got %v", err)
	}
}

func succeeded(b *Background) bool {
	ended, err := b.Result()
	return ended && err == nil
}

func TestAFinalErrorEndsTheAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause, attempts := errors.New("lost"), 0
		b := Start(t.Context(), func(context.Context) error { attempts++; return Final(cause) })
		time.Sleep(time.Second)
		if ended, err := b.Result(); !ended || !errors.Is(err, cause) || attempts != 1 {
			t.Errorf("after %d attempts: %t, %v", attempts, ended, err)
		}
	})
}
