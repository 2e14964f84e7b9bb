//go:build !linux

package etcd

// releasePages leaves it to the kernel: only Linux runs a control plane whose memory must be spared.
func releasePages(_, _ uintptr) {}
