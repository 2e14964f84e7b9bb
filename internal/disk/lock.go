package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kubestep/internal/retry"
)

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// Lock takes a directory's lock. The kernel drops it when the process dies, so it is never stale.
func Lock(dir string) (release func(), err error) {
	// Another process that calls Locked holds the lock for an instant, which must not make this call fail.
	err = retry.For(context.Background(), 250*time.Millisecond, func(context.Context) (err error) {
		release, err = lock(dir, unix.LOCK_EX)
		return err
	})
	return release, err
}

// Locked reports whether a process holds a directory's lock.
func Locked(dir string) bool {
	release, err := lock(dir, unix.LOCK_SH)
	if err == nil {
		release()
	}
	return errors.Is(err, ErrLocked)
}

func lock(dir string, how int) (func(), error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	release := func() { _ = file.Close() }
	if err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err != nil {
		release()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	return release, nil
}
