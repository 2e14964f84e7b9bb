package etcd

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// ErrNoRoom means that a filesystem has too little free space.
var ErrNoRoom = errors.New("not enough disk space")

// headroom is kept free for an etcd on the same disk, which dies when it cannot
// allocate its next log segment. It keeps two, of 64 MB each.
const headroom = 128 << 20

// CheckRoom says whether an existing directory can take a database of that size.
func CheckRoom(dir string, size int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return fmt.Errorf("measuring the free space in %s: %w", dir, err)
	}
	free, need := int64(stat.Bavail*uint64(stat.Bsize)), size+headroom
	if free < need {
		return fmt.Errorf("%w: %s has %d MiB free and needs %d MiB", ErrNoRoom, dir, free>>20, need>>20+1)
	}
	return nil
}
