// Package probe runs a container's own health probes the way the kubelet does.
// The kubelet's prober cannot be imported, and these probes need a custom dialer.
package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Target is a running container.
type Target struct {
	Spec corev1.Container
	// PodIP is where a probe that names no host goes.
	PodIP string
	Dial  func(ctx context.Context, network, address string) (net.Conn, error)
	Exec  func(ctx context.Context, command []string, timeout time.Duration) error
}

// probes lists the container's probes, those that are hardest to pass first.
func (t Target) probes() []*corev1.Probe {
	var probes []*corev1.Probe
	seen := map[string]bool{}
	for _, p := range []*corev1.Probe{t.Spec.ReadinessProbe, t.Spec.StartupProbe, t.Spec.LivenessProbe} {
		if p != nil && !seen[p.ProbeHandler.String()] {
			seen[p.ProbeHandler.String()] = true
			probes = append(probes, p)
		}
	}
	return probes
}

// Run returns the first failure among the probes. It ignores their delays and
// periods, which is why it knows of a healthy pod 10 to 20 s before the kubelet.
func (t Target) Run(ctx context.Context) error {
	for _, p := range t.probes() {
		if err := t.run(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// errNoAnswer is a probe's timeout.
var errNoAnswer = errors.New("no answer")

// statusError is an HTTP response that fails a probe.
type statusError struct {
	code int
	text string
}

func (e statusError) Error() string { return e.text }

// Status returns the HTTP status with which Run failed, or 0.
func Status(err error) int {
	status, _ := errors.AsType[statusError](err)
	return status.code
}

// Summary describes the result of Run for the debug log. The error itself may quote the
// probe's command or URL, and what the container answered.
func Summary(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	switch {
	case Status(err) != 0:
		return fmt.Sprint("HTTP ", Status(err))
	case err == nil:
		return "passed"
	case errors.Is(err, errNoAnswer):
		return "timed out"
	}
	return "failed"
}

// Addresses returns the host and port of each network probe.
func (t Target) Addresses() []string {
	var addresses []string
	for _, p := range t.probes() {
		if address, err := t.address(p); err == nil && address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (t Target) address(p *corev1.Probe) (string, error) {
	var host string
	var port intstr.IntOrString
	switch {
	case p.HTTPGet != nil:
		host, port = p.HTTPGet.Host, p.HTTPGet.Port
	case p.TCPSocket != nil:
		host, port = p.TCPSocket.Host, p.TCPSocket.Port
	case p.GRPC != nil:
		port = intstr.FromInt32(p.GRPC.Port)
	default:
		return "", nil
	}
	number := port.IntValue()
	for _, named := range t.Spec.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			number = int(named.ContainerPort)
		}
	}
	if number == 0 {
		return "", fmt.Errorf("a probe names port %q, which the container does not declare", port.String())
	}
	return net.JoinHostPort(cmp.Or(host, t.PodIP), strconv.Itoa(number)), nil
}

func (t Target) run(ctx context.Context, p *corev1.Probe) error {
	timeout := time.Duration(max(p.TimeoutSeconds, 1)) * time.Second
	if p.Exec != nil {
		if err := t.Exec(ctx, p.Exec.Command, timeout); err != nil {
			return fmt.Errorf("probe %q: %w", p.Exec.Command, err)
		}
		return nil
	}
	address, err := t.address(p)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch {
	case p.HTTPGet != nil:
		err = t.get(ctx, address, p.HTTPGet)
		address += p.HTTPGet.Path
	case p.GRPC != nil:
		err = t.checkGRPC(ctx, address, p.GRPC)
	case p.TCPSocket != nil:
		var conn net.Conn
		conn, err = t.Dial(ctx, "tcp", address)
		if err == nil {
			_ = conn.Close()
		}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // the rest repeats the address
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w in %s", errNoAnswer, timeout)
	}
	if err != nil {
		return fmt.Errorf("probe of %s: %w", address, err)
	}
	return nil
}

func (t Target) get(ctx context.Context, address string, action *corev1.HTTPGetAction) error {
	target, err := url.Parse(action.Path)
	if err != nil {
		target = &url.URL{Path: action.Path}
	}
	target.Scheme, target.Host = strings.ToLower(string(cmp.Or(action.Scheme, corev1.URISchemeHTTP))), address
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	// With HTTP2, the kubelet speaks it at once and without TLS.
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(ptr.Deref(action.Protocol, "") == corev1.HTTPProtocolHTTP2)
	protocols.SetHTTP1(!protocols.UnencryptedHTTP2())
	client := http.Client{
		Transport: &http.Transport{
			DialContext:       t.Dial,
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // as the kubelet; nothing secret is sent
			DisableKeepAlives: true,
			Protocols:         &protocols,
		},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Hostname() != target.Hostname() {
				return http.ErrUseLastResponse
			}
			if len(via) >= 10 {
				return errors.New("too many redirects")
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode < http.StatusBadRequest {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 10<<10))
	// Kubernetes and etcd list their checks, marking those that fail.
	for line := range strings.Lines(string(body)) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			check = strings.TrimSuffix(strings.TrimSpace(check), ": reason withheld")
			return statusError{response.StatusCode, fmt.Sprintf("%s (%s)", response.Status, check)}
		}
	}
	return statusError{response.StatusCode, response.Status}
}

func (t Target) checkGRPC(ctx context.Context, address string, action *corev1.GRPCAction) error {
	dial := func(ctx context.Context, address string) (net.Conn, error) { return t.Dial(ctx, "tcp", address) }
	security := insecure.NewCredentials()
	if ptr.Deref(action.Mode, "") == corev1.GRPCProbeModeTLS {
		security = credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}) // as the kubelet; nothing secret is sent
	}
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(security), grpc.WithContextDialer(dial))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	request := &health.HealthCheckRequest{}
	if action.Service != nil {
		request.Service = *action.Service
	}
	response, err := health.NewHealthClient(conn).Check(ctx, request)
	if err == nil && response.Status != health.HealthCheckResponse_SERVING {
		err = errors.New(response.Status.String())
	}
	return err
}
