package steer

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
)

// Direct bypasses this process's steering, and connects to whatever really listens at the address.
// With no steering it is an ordinary dial.
func Direct(ctx context.Context, network, address string) (net.Conn, error) {
	s := active.Load()
	if s == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	var exempted []netip.AddrPort
	// The program sees only a connection's first packets, so the exemptions can end with the dial.
	defer func() {
		for _, client := range exempted {
			_ = s.unexempt(client) // fails only once steering has ended
		}
	}()
	dialer := net.Dialer{
		FallbackDelay: -1, // one attempt at a time, so that Control never runs concurrently or after the dial
		Control: func(_, resolved string, socket syscall.RawConn) error {
			server, err := netip.ParseAddrPort(resolved)
			if err != nil || int(server.Port()) != s.port {
				return nil
			}
			client, err := bindSource(socket, server.Addr())
			if err != nil {
				return err
			}
			exempted = append(exempted, client)
			if err := s.exempt(client); !errors.Is(err, errClosed) {
				return err
			}
			return nil
		},
	}
	return dialer.DialContext(ctx, network, address)
}

// bindSource fixes a socket's own address and port, which the kernel would otherwise pick as it connects.
func bindSource(socket syscall.RawConn, server netip.Addr) (client netip.AddrPort, err error) {
	source, err := sourceFor(server)
	if err != nil {
		return client, err
	}
	controlErr := socket.Control(func(fd uintptr) {
		err = bind(int(fd), netip.AddrPortFrom(source, 0))
		if err == nil {
			client, err = boundAddress(int(fd))
		}
	})
	return client, cmp.Or(controlErr, err)
}
