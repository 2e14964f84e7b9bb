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

// yieldToSuccessor exempts the address from which an API server calls itself, for as long as a new one
// listens. Steered, those calls would fail on the stand-in's certificate and it would never be ready.
//
// The program cannot tell them from other clients at that address. So that those are not refused
// when the old server closes its port, they are steered until then, and whenever nothing listens.
func (s *Steering) yieldToSuccessor(ctx context.Context, server netip.AddrPort, self netip.Addr, predecessor bool) {
	ticker := time.NewTicker(listenerPoll)
	defer ticker.Stop()
	everyPort := netip.AddrPortFrom(self, 0)
	yielding := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		listening := hasListener(server)
		predecessor = predecessor && listening
		// A change that fails is tried again at the next tick.
		if successor := listening && !predecessor; successor && !yielding {
			yielding = s.exempt(everyPort) == nil
		} else if !successor && yielding {
			yielding = s.unexempt(everyPort) != nil
		}
	}
}

// selfCaller returns the address from which an API server that listens on bound calls itself.
// On every address, it calls ::1 where there is one.
func selfCaller(bound netip.Addr) (netip.Addr, error) {
	if !bound.IsUnspecified() {
		return sourceFor(bound)
	}
	if source, err := sourceFor(netip.IPv6Loopback()); err == nil && source.IsLoopback() && bound.Is6() {
		return source, nil
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
}

// hasListener tests a port without connecting, which the server would log. With SO_REUSEADDR,
// as Go's servers set it, only a listener is in the way of a bind, and this bind is in nobody's way.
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
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) == nil && errors.Is(bind(fd, address), unix.EADDRINUSE)
}
