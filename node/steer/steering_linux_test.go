//go:build integration

package steer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

var ordinary dialFunc = new(net.Dialer).DialContext

// greet returns the name of the server that answers, or "nobody". The connection stays open until the test ends.
func greet(t *testing.T, dial dialFunc, address string) (string, net.Conn) {
	t.Helper()
	conn, err := dial(t.Context(), "tcp", address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "nobody", nil
	} else if err != nil {
		return err.Error(), nil
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	var name, client, server string
	if _, err := fmt.Fscanln(conn, &name, &client, &server); err != nil {
		return err.Error(), nil
	}
	if client != conn.LocalAddr().String() || server != conn.RemoteAddr().String() {
		t.Errorf("%s saw %s call %s, but %s called %s", name, client, server, conn.LocalAddr(), conn.RemoteAddr())
	}
	return name, conn
}

func expect(t *testing.T, want string, dial dialFunc, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		if got, _ := greet(t, dial, at(host, apiPort)); got != want {
			t.Errorf("at %s answers %s, want %s", host, got, want)
		}
	}
}

func await(t *testing.T, want, host string) {
	t.Helper()
	for deadline := time.Now().Add(5 * Lifetime); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if got, _ := greet(t, ordinary, at(host, apiPort)); got == want {
			return
		}
	}
	t.Fatalf("%s never answers at %s", want, host)
}

// steerTo starts a stand-in and keeps steering to it, however slowly the test runs.
func steerTo(t *testing.T, network, host string) (s *Steering, killStandIn func()) {
	t.Helper()
	standIn := spawn(t, "stand-in", network, host)
	s, err := Start(apiPort, standInPort, standIn.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	go func() {
		for s.Renew() == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return s, func() { kill(standIn) }
}

var everyAddress = []string{"127.0.0.1", "::1", "localhost", nodeIPv4, nodeIPv6, virtualIPv4, virtualIPv6}

func TestSteersOnlyNewConnectionsToThePort(t *testing.T) {
	listen(t, "real", "", apiPort)
	listen(t, "other", "", apiPort+1)
	if err := Supported(); err != nil {
		t.Fatal(err)
	}
	expect(t, "real", Direct, everyAddress...)
	_, before := greet(t, ordinary, at(nodeIPv4, apiPort))

	s, _ := steerTo(t, "tcp", "")
	expect(t, "stand-in", ordinary, everyAddress...)
	expect(t, "real", Direct, everyAddress...)
	for _, dial := range []dialFunc{ordinary, Direct} {
		if got, _ := greet(t, dial, at(nodeIPv4, apiPort+1)); got != "other" {
			t.Errorf("on another port answers %s", got)
		}
	}
	_, during := greet(t, ordinary, at(nodeIPv4, apiPort))

	if err := errors.Join(s.Close(), s.Close()); err != nil {
		t.Fatal(err)
	}
	expect(t, "real", ordinary, everyAddress...)
	expect(t, "real", Direct, everyAddress...)
	if s.Renew() == nil {
		t.Error("closed steering was renewed")
	}
	for _, conn := range []net.Conn{before, during} {
		var echo string
		fmt.Fprintln(conn, "alive")
		if _, err := fmt.Fscanln(conn, &echo); err != nil || echo != "alive" {
			t.Errorf("an established connection echoes %q, %v", echo, err)
		}
	}
}

func TestSparesAddressesThatTheStandInDoesNotServe(t *testing.T) {
	for _, test := range []struct {
		network, bound  string
		steered, spared []string
	}{
		{"tcp", nodeIPv4, []string{nodeIPv4}, []string{virtualIPv4, nodeIPv6, "127.0.0.1"}},
		{"tcp", nodeIPv6, []string{nodeIPv6}, []string{virtualIPv6, nodeIPv4, "::1"}},
		{"tcp4", "0.0.0.0", []string{nodeIPv4, virtualIPv4}, []string{nodeIPv6}},
	} {
		t.Run(test.bound, func(t *testing.T) {
			listen(t, "other", "", apiPort)
			steerTo(t, test.network, test.bound)
			expect(t, "stand-in", ordinary, test.steered...)
			expect(t, "other", ordinary, test.spared...)
		})
	}
}

// awaitByName is await for a client that begins with a TLS record which holds a server name.
func awaitByName(t *testing.T, want, host, serverName string) {
	t.Helper()
	for deadline := time.Now().Add(5 * Lifetime); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		var got string
		if conn, err := ordinary(t.Context(), "tcp", at(host, apiPort)); err == nil {
			_, _ = fmt.Fprintf(conn, "\x16\x03\x01\x00%c%s", len(serverName), serverName)
			_, _ = fmt.Fscan(conn, &got)
			_ = conn.Close()
		}
		if got == want {
			return
		}
	}
	t.Fatalf("%s never answers %s at %s", want, serverName, host)
}

func TestANewServerBindsThePortAndReachesItself(t *testing.T) {
	for _, test := range []struct {
		network, bound, self string
		others               []string
	}{
		{"tcp", "", "::1", []string{"127.0.0.1", nodeIPv4, nodeIPv6}},
		{"tcp4", "0.0.0.0", "127.0.0.1", []string{nodeIPv4}},
		{"tcp", nodeIPv4, nodeIPv4, nil},
		{"tcp", virtualIPv4, virtualIPv4, nil},
		{"tcp", nodeIPv6, nodeIPv6, nil},
	} {
		t.Run(test.self, func(t *testing.T) {
			old := listen(t, "old", test.bound, apiPort)
			steerTo(t, test.network, test.bound)
			time.Sleep(5 * listenerPoll)
			expect(t, "stand-in", ordinary, test.self)
			_ = old.Close()
			expect(t, "stand-in", ordinary, test.self)
			expect(t, "nobody", Direct, test.self)
			time.Sleep(15 * listenerPoll)

			successor := listen(t, "new", test.bound, apiPort)
			awaitByName(t, "new", test.self, loopbackName)
			if test.self != "::1" {
				awaitByName(t, "stand-in", test.self, "kubernetes")
			}
			expect(t, "stand-in", ordinary, test.others...)
			_ = successor.Close()
			awaitByName(t, "stand-in", test.self, loopbackName)
		})
	}
}

func TestDirectLeavesNoExemptionBehind(t *testing.T) {
	listen(t, "real", "", apiPort)
	s, _ := steerTo(t, "tcp", "")
	var dialling sync.WaitGroup
	for range 8 {
		dialling.Go(func() {
			for range 10 {
				expect(t, "real", Direct, nodeIPv4, nodeIPv6)
				expect(t, "stand-in", ordinary, nodeIPv4, nodeIPv6)
			}
		})
	}
	dialling.Wait()
	var key clientKey
	if err := s.with(func(p *program) error { return p.exempt.NextKey(nil, &key) }); err == nil {
		t.Errorf("%v is still exempt", key)
	}
}

func TestEndsWithTheStandIn(t *testing.T) {
	listen(t, "real", "", apiPort)
	s, killStandIn := steerTo(t, "tcp", "")
	expect(t, "stand-in", ordinary, nodeIPv4)
	killStandIn()
	expect(t, "real", ordinary, everyAddress...)
	if err := s.Renew(); err == nil || !strings.Contains(err.Error(), "stopped listening") {
		t.Errorf("Renew() = %v", err)
	}
}

func TestEndsWithAKilledKubestep(t *testing.T) {
	listen(t, "real", "", apiPort)
	kubestep := spawn(t, "kubestep", strconv.Itoa(spawn(t, "stand-in", "tcp", "").Process.Pid))
	expect(t, "stand-in", ordinary, nodeIPv4)
	kill(kubestep)
	expect(t, "real", ordinary, everyAddress...)
}

func TestExpiresWhileKubestepIsFrozen(t *testing.T) {
	listen(t, "real", "", apiPort)
	kubestep := spawn(t, "kubestep", strconv.Itoa(spawn(t, "stand-in", "tcp", "").Process.Pid))
	if err := kubestep.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	expect(t, "stand-in", ordinary, nodeIPv4)
	time.Sleep(Lifetime + 200*time.Millisecond)
	expect(t, "real", ordinary, everyAddress...)
	if err := kubestep.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	await(t, "stand-in", nodeIPv4)
}

func TestStartRefuses(t *testing.T) {
	gone := spawn(t, "stand-in", "tcp", "")
	kill(gone)
	pid := spawn(t, "stand-in", "tcp", "").Process.Pid
	refuses := func(port, to, pid int, want string) {
		t.Helper()
		if _, err := Start(port, to, pid); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Start(%d, %d, %d) = %v, want an error with %q", port, to, pid, err, want)
		}
	}
	refuses(0, standInPort, pid, "cannot steer port 0")
	refuses(standInPort, standInPort, pid, "cannot steer")
	refuses(apiPort, standInPort+1, pid, "does not listen on port")
	refuses(apiPort, standInPort, gone.Process.Pid, "no such process")

	s, err := Start(apiPort, standInPort, pid)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	refuses(apiPort, standInPort, pid, "already steering")
	expect(t, "stand-in", ordinary, nodeIPv4)
	expect(t, "nobody", Direct, nodeIPv4)
}
