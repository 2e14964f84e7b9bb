package node

import (
	"net"
	"os"
	"slices"
	"testing"
)

func TestListeners(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	found := func(host string) bool {
		return slices.ContainsFunc(Listeners(host+":"+port), func(p Process) bool { return p.PID == os.Getpid() })
	}
	for host, want := range map[string]bool{
		"127.0.0.1": true, "": true, "0.0.0.0": true, "[::]": true, "localhost": true, "127.0.0.2": false, "[::1]": false,
	} {
		if found(host) != want {
			t.Errorf("for the host %q, want the listener to be found: %v", host, want)
		}
	}

	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	if listener.Close(); found("127.0.0.1") {
		t.Error("an established connection counts as a listener")
	}
}
