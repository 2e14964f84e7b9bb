package lab

import (
	"os"
	"path/filepath"
	"syscall"

	"kubestep/internal/labtest"
)

// lock waits for the lab and holds it. Under `lab hold`, other processes are kept out already.
func lock(t T) (unlock func()) {
	t.Helper()
	if os.Getenv("LAB_HELD") != "" {
		return func() {}
	}
	if err := os.MkdirAll(labtest.Home(), 0o755); err != nil {
		t.Fatalf("making the lab's home: %v", err)
	}
	file, err := os.OpenFile(filepath.Join(labtest.Home(), "lock"), os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		t.Fatalf("opening the lab's lock: %v", err)
	}
	unlock = func() { _ = file.Close() }
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return unlock
	}
	t.Logf("waiting for whoever holds %s", file.Name())
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		unlock()
		t.Fatalf("locking %s: %v", file.Name(), err)
	}
	return unlock
}
