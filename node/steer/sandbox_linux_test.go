//go:build integration

package steer

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"kubestep/internal/labtest"
)

// The test binary plays every part, chosen by this variable.
const roleVariable = "STEER_TEST_ROLE"

const (
	apiPort, standInPort = 6443, 16443
	nodeIPv4, nodeIPv6   = "192.0.2.10", "2001:db8::10"
	virtualIPv4          = "192.0.2.99" // a secondary address, which the node calls from its primary one
	virtualIPv6          = "2001:db8::99"
)

// TestMain runs the tests in a network namespace of their own.
func TestMain(m *testing.M) {
	var err error
	switch role := os.Getenv(roleVariable); {
	case role == "stand-in":
		err = playStandIn(os.Args[1], os.Args[2])
	case role == "kubestep":
		err = playKubestep(os.Args[1])
	case role == "tests":
		err = addAddresses()
		if err == nil {
			os.Exit(m.Run())
		}
	case os.Geteuid() != 0:
		os.Exit(m.Run())
	default:
		tests := self("tests", os.Args[1:]...)
		tests.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
		tests.Stdout = os.Stdout
		err = tests.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func self(role string, args ...string) *exec.Cmd {
	command := exec.Command("/proc/self/exe", args...)
	command.Env = append(os.Environ(), roleVariable+"="+role)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.Stderr = os.Stderr
	return command
}

func addAddresses() error {
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(fmt.Sprintf(`link set lo up
		link add eth0 up type veth peer name eth1
		link set eth1 up
		address add %s/24 dev eth0
		address add %s/24 dev eth0
		address add %s/64 dev eth0 nodad
		address add %s/64 dev eth0 nodad
		`, nodeIPv4, virtualIPv4, nodeIPv6, virtualIPv6))
	if output, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", ip, err, output)
	}
	return nil
}

func needSandbox(t *testing.T) {
	t.Helper()
	if os.Getenv(roleVariable) != "tests" {
		labtest.Unavailable(t, "a network namespace and BPF need root")
	}
}

func playStandIn(network, host string) error {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), network, at(host, standInPort))
	if err != nil {
		return err
	}
	fmt.Println("ready")
	serve(listener, "stand-in")
	return nil
}

func playKubestep(standInPID string) error {
	pid, err := strconv.Atoi(standInPID)
	if err != nil {
		return err
	}
	s, err := Start(apiPort, standInPort, pid)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	for ; ; time.Sleep(100 * time.Millisecond) {
		if err := s.Renew(); err != nil {
			return err
		}
	}
}

// spawn starts a process in a role and waits until it is ready.
func spawn(t *testing.T, role string, args ...string) *exec.Cmd {
	t.Helper()
	needSandbox(t)
	command := self(role, args...)
	output, err := command.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kill(command) })
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("the %s did not start: %v", role, err)
	}
	return command
}

func kill(command *exec.Cmd) {
	_ = command.Process.Kill()
	_ = command.Wait()
}

// serve greets each client with a name and the two addresses that it sees, and then echoes.
func serve(listener net.Listener, name string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			fmt.Fprintln(conn, name, conn.RemoteAddr(), conn.LocalAddr())
			_, _ = io.Copy(conn, conn)
		}()
	}
}

func listen(t *testing.T, name, host string, port int) net.Listener {
	t.Helper()
	needSandbox(t)
	listener, err := net.Listen("tcp", at(host, port))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go serve(listener, name)
	return listener
}

func at(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
