package steer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Steering is in force until it is closed or expires. Its methods are safe for concurrent use.
type Steering struct {
	port int

	stopExempting context.CancelFunc
	exempting     sync.WaitGroup

	mu      sync.Mutex
	program *program // nil once closed
	link    link.Link
}

// active is the steering that Direct must bypass.
var active atomic.Pointer[Steering]

var errClosed = errors.New("steering has been closed")

// Supported says why this machine cannot steer connections, if so. It steers nothing.
func Supported() error {
	if err := canCopySockets(); err != nil {
		return explain("take a socket from another process", err)
	}
	const noPort = 0
	p, err := load(noPort, netip.IPv6Unspecified())
	if err != nil {
		return explain("load a BPF socket lookup program", err)
	}
	defer p.close()
	attached, err := p.attach()
	if err != nil {
		return explain("attach a BPF socket lookup program", err)
	}
	return attached.Close()
}

func explain(action string, err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("not permitted to %s, which takes root and a security policy that allows it: %w", action, err)
	}
	return fmt.Errorf("cannot %s, which takes Linux 5.9 or later with BPF: %w", action, err)
}

// Start steers new connections for port to the socket with which process standInPID listens on
// standInPort. If that socket is bound to one address, only connections to that address are steered.
// Call it while the server that is to be replaced still listens, or while none does.
func Start(port, standInPort, standInPID int) (*Steering, error) {
	if port < 1 || port > 65535 || port == standInPort {
		return nil, fmt.Errorf("cannot steer port %d to port %d", port, standInPort)
	}
	socket, err := copyListener(standInPID, standInPort)
	if err != nil {
		return nil, fmt.Errorf("taking the stand-in's socket: %w", err)
	}
	// A copy kept here would keep the socket listening after the stand-in's death.
	defer socket.close()
	self, err := loopbackClientAddress(socket.address)
	if err != nil {
		return nil, fmt.Errorf("finding the address from which the API server calls itself: %w", err)
	}
	p, err := load(port, socket.address)
	if err != nil {
		return nil, explain("load a BPF socket lookup program", err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	s := &Steering{port: port, program: p, stopExempting: cancel}
	if err := s.activate(socket); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if self != netip.IPv6Loopback() { // which hardly any other client uses
		address := socket.address // a server that is bound to a secondary address calls itself from the primary one
		if address.IsUnspecified() {
			address = self
		}
		if err := s.startRelay(ctx, address, standInPort); err != nil {
			return nil, errors.Join(fmt.Errorf("listening for the clients on this node: %w", err), s.Close())
		}
	}
	realAddress := netip.AddrPortFrom(socket.address, uint16(port))
	oldListens := hasListener(realAddress)
	s.exempting.Go(func() { s.exemptNewServer(ctx, realAddress, self, oldListens) })
	return s, nil
}

func (s *Steering) startRelay(ctx context.Context, address netip.Addr, standInPort int) error {
	r, err := newRelay(address, s.port, standInPort)
	if err != nil {
		return err
	}
	s.exempting.Go(func() { r.serve(ctx) })
	socket, err := r.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := socket.Control(func(fd uintptr) { err = s.program.target.Put(relayEntry, uint64(fd)) })
	return errors.Join(controlErr, err)
}

func (s *Steering) activate(socket listener) (err error) {
	if !active.CompareAndSwap(nil, s) {
		return errors.New("this process is already steering")
	}
	if err := s.program.target.Put(onlyEntry, uint64(socket.fd)); err != nil {
		return fmt.Errorf("the kernel will not steer to the stand-in's socket, "+
			"which must be plain TCP and not multipath: %w", err)
	}
	if err := s.Renew(); err != nil {
		return err
	}
	s.link, err = s.program.attach()
	if err != nil {
		return explain("attach a BPF socket lookup program", err)
	}
	return nil
}

// Renew makes steering last for another Lifetime, even if it has expired. Call it only after the
// stand-in has answered a probe, so that a hung one loses its clients. It fails once the stand-in
// has closed its socket: a restarted stand-in needs a new Start.
func (s *Steering) Renew() error {
	return s.with(func(p *program) error {
		var cookie uint64
		if err := p.target.Lookup(onlyEntry, &cookie); errors.Is(err, ebpf.ErrKeyNotExist) {
			return errors.New("the stand-in has stopped listening")
		} else if err != nil {
			return fmt.Errorf("renewing the steering: %w", err)
		}
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
			return fmt.Errorf("renewing the steering: %w", err)
		}
		return p.deadline.Put(onlyEntry, uint64(now.Nano()+Lifetime.Nanoseconds()))
	})
}

// Close ends steering at once. Connections that reached the stand-in stay there. A second call does nothing.
func (s *Steering) Close() (err error) {
	s.stopExempting()
	s.exempting.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.program == nil {
		return nil
	}
	if s.link != nil {
		// A child that has been forked and has not yet run its program holds the link too.
		err = errors.Join(s.program.deadline.Put(onlyEntry, uint64(0)), s.link.Close())
	}
	s.program.close()
	s.program = nil
	active.CompareAndSwap(s, nil)
	return err
}

func (s *Steering) with(use func(*program) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.program == nil {
		return errClosed
	}
	return use(s.program)
}

// exempt stops steering a client, or with port 0 every client at an address. The latter go to the relay, if there is one.
func (s *Steering) exempt(client netip.AddrPort) error {
	return s.with(func(p *program) error { return p.exempt.Put(keyOf(client), uint32(0)) })
}

func (s *Steering) unexempt(client netip.AddrPort) error {
	return s.with(func(p *program) error { return p.exempt.Delete(keyOf(client)) })
}
