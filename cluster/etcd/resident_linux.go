package etcd

import "golang.org/x/sys/unix"

// releasePages unmaps part of a file's mapping; reading it again faults it back
// in. A failure costs only memory.
func releasePages(address, length uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, address, length, unix.MADV_DONTNEED)
}
