//go:build !linux

package steer

import (
	"context"
	"errors"
	"net"
)

var errNotLinux = errors.New("steering connections needs Linux")

// Steering cannot be started on this system.
type Steering struct{}

// Supported says why this machine cannot steer connections.
func Supported() error { return errNotLinux }

// Start fails on this system.
func Start(port, standInPort, standInPID int) (*Steering, error) { return nil, errNotLinux }

// Renew fails on this system.
func (s *Steering) Renew() error { return errNotLinux }

// Close has nothing to end on this system.
func (s *Steering) Close() error { return nil }

// Direct is an ordinary dial on this system.
func Direct(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}
