package steer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// listener is this process's copy of another's listening socket.
type listener struct {
	fd      int
	address netip.Addr
}

func (l listener) close() { _ = unix.Close(l.fd) }

func copyListener(pid, port int) (listener, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return listener{}, fmt.Errorf("process %d: %w", pid, err)
	}
	defer func() { _ = unix.Close(process) }()
	dir := filepath.Join("/proc", strconv.Itoa(pid), "fd")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return listener{}, err
	}
	for _, entry := range entries {
		number, err := strconv.Atoi(entry.Name())
		target, _ := os.Readlink(filepath.Join(dir, entry.Name()))
		if err != nil || !strings.HasPrefix(target, "socket:") {
			continue
		}
		fd, err := unix.PidfdGetfd(process, number, 0)
		if errors.Is(err, unix.EBADF) {
			continue // closed since the listing
		} else if err != nil {
			return listener{}, fmt.Errorf("process %d: %w", pid, err)
		}
		accepting, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
		if bound, err := boundAddress(fd); err == nil && accepting == 1 && int(bound.Port()) == port {
			return listener{fd, bound.Addr()}, nil
		}
		_ = unix.Close(fd)
	}
	return listener{}, fmt.Errorf("process %d does not listen on port %d", pid, port)
}

// canCopySockets tries the system calls on this process, and looks for the policy that forbids them on others.
func canCopySockets() error {
	const noAttach = "3"
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); strings.TrimSpace(string(scope)) == noAttach {
		return fmt.Errorf("kernel.yama.ptrace_scope is %s: %w", noAttach, os.ErrPermission)
	}
	process, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(process) }()
	fd, err := unix.PidfdGetfd(process, process, 0)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func boundAddress(fd int) (netip.AddrPort, error) {
	name, err := unix.Getsockname(fd)
	if err != nil {
		return netip.AddrPort{}, err
	}
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port)), nil
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port)), nil
	}
	return netip.AddrPort{}, unix.EAFNOSUPPORT
}

func bind(fd int, address netip.AddrPort) error {
	if address.Addr().Is4() {
		return unix.Bind(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
	}
	return unix.Bind(fd, &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())})
}

// sourceFor returns the address from which this machine calls another. Connecting a UDP socket sends nothing.
func sourceFor(destination netip.Addr) (netip.Addr, error) {
	const anyPort = 1
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(destination, anyPort)))
	if err != nil {
		return netip.Addr{}, err
	}
	defer func() { _ = conn.Close() }()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
