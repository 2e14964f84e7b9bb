package etcd

import (
	"errors"
	"fmt"

	"kubestep/internal/disk"
)

// ErrNoSpace means that a filesystem has too little free space.
var ErrNoSpace = errors.New("not enough disk space")

// headroom is kept free for an etcd on the same disk, which exits if it cannot allocate its next WAL segment. It keeps
// two segments of 64 MB each.
const headroom = 128 << 20

// CheckFreeSpace returns ErrNoSpace if a directory has too little free space for a database of that size.
func CheckFreeSpace(dir string, size int64) error {
	space, err := disk.SpaceAt(dir)
	if err != nil {
		return fmt.Errorf("measuring the free space: %w", err)
	}
	free, need := space.Free, uint64(size)+headroom
	if free < need {
		return fmt.Errorf("%w: %s has %d MiB free and needs %d MiB", ErrNoSpace, dir, free>>20, need>>20+1)
	}
	return nil
}
