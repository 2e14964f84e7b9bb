package standin

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kubestep/manifest"
)

const defaultSecurePort = "6443"

// The stand-in's port lies below the usual ranges for node ports, which kube-proxy would take over,
// and for outgoing connections, one of which could take it before the stand-in has started.
const firstPort, lastPort = 16443, 16542

// FreePort returns a port on which nothing listens, at any address.
func FreePort() (int, error) {
	var err error
	for port := firstPort; port <= lastPort; port++ {
		var listener net.Listener
		listener, err = net.Listen("tcp", ":"+strconv.Itoa(port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no port from %d to %d is free for the stand-in: %w", firstPort, lastPort, err)
}

// SecurePort returns the port on which an API server's manifest has it listen.
func SecurePort(apiServer manifest.File) (int, error) {
	if apiServer.Err != nil {
		return 0, apiServer.Err
	}
	if apiServer.Component() != manifest.APIServer {
		return 0, errors.New("it does not run kube-apiserver")
	}
	text := cmp.Or(flag(apiServer, "secure-port"), defaultSecurePort)
	port, err := strconv.ParseUint(text, 0, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("its --secure-port, %q, is not a port number", text)
	}
	return int(port), nil
}

// movePort points the container's ports and probes at the stand-in. Other ports are dropped:
// on the host's network the kubelet admits no two pods that declare the same one.
func movePort(server *corev1.Container, from, to int) error {
	server.Ports = slices.DeleteFunc(server.Ports, func(p corev1.ContainerPort) bool {
		return int(p.ContainerPort) != from
	})
	for i := range server.Ports {
		server.Ports[i].ContainerPort, server.Ports[i].HostPort = int32(to), 0
	}
	for _, probe := range []*corev1.Probe{server.StartupProbe, server.LivenessProbe, server.ReadinessProbe} {
		if probe == nil {
			continue
		}
		target := portOf(probe)
		if target == nil || !isPort(*target, from, server.Ports) {
			return fmt.Errorf("one of its probes does not ask port %d over HTTP or TCP, "+
				"so it could not be pointed at the stand-in", from)
		}
		*target = intstr.FromInt(to)
	}
	return nil
}

func portOf(probe *corev1.Probe) *intstr.IntOrString {
	switch {
	case probe.HTTPGet != nil:
		return &probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		return &probe.TCPSocket.Port
	}
	return nil
}

func isPort(target intstr.IntOrString, number int, named []corev1.ContainerPort) bool {
	return target.IntValue() == number ||
		slices.ContainsFunc(named, func(p corev1.ContainerPort) bool { return p.Name != "" && p.Name == target.StrVal })
}
