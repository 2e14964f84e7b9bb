package disk

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// Lock takes a directory's lock. The kernel drops it when the process dies, so it is never stale.
func Lock(dir string) (release func(), err error) {
	// Locked holds it for an instant, which must not turn a run away.
	for range 5 {
		if release, err = lock(dir, unix.LOCK_EX); !errors.Is(err, ErrLocked) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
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
