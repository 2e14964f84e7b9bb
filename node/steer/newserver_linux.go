package steer

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// An API server opens its port some hundreds of milliseconds before it first calls itself.
// Nothing announces a new listener, so it is looked for this often.
const listenerPoll = 20 * time.Millisecond

// exemptNewServer exempts the address from which an API server calls itself, for as long as a new one
// listens. Steered, those calls would fail on the stand-in's certificate and it would never be ready.
//
// The program cannot tell those calls from other clients at that address. So that the other clients are not refused,
// the address is still steered while the old server listens, and whenever nothing does. A relay covers the rest of the time.
func (s *Steering) exemptNewServer(ctx context.Context, server netip.AddrPort, self netip.Addr, oldListens bool) {
	ticker := time.NewTicker(listenerPoll)
	defer ticker.Stop()
	everyPort := netip.AddrPortFrom(self, 0)
	exempted := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		listening := hasListener(server)
		oldListens = oldListens && listening
		// A change that fails is tried again at the next tick.
		if newListens := listening && !oldListens; newListens && !exempted {
			exempted = s.exempt(everyPort) == nil
		} else if !newListens && exempted {
			exempted = s.unexempt(everyPort) != nil
		}
	}
}

// loopbackClientAddress returns the address from which an API server that listens on bound calls itself.
// A server that listens on all addresses calls ::1 if the node has it.
func loopbackClientAddress(bound netip.Addr) (netip.Addr, error) {
	if !bound.IsUnspecified() {
		return sourceFor(bound)
	}
	if source, err := sourceFor(netip.IPv6Loopback()); err == nil && source.IsLoopback() && bound.Is6() {
		return source, nil
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
}

// hasListener tests a port without connecting, which the server would log. With SO_REUSEADDR,
// which Go's servers set, a bind fails only if there is a listener, and this bind blocks no server.
func hasListener(address netip.AddrPort) bool {
	family := unix.AF_INET6
	if address.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) == nil &&
		errors.Is(bind(fd, address), unix.EADDRINUSE)
}
