package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"sigs.k8s.io/yaml"
)

func target(t *testing.T, container string) Target {
	t.Helper()
	target := Target{PodIP: "192.0.2.10"}
	if err := yaml.UnmarshalStrict([]byte(container), &target.Spec); err != nil {
		t.Fatal(err)
	}
	return target
}

func answer(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/ok":
	case "/unready":
		http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]informer-sync failed\n", http.StatusInternalServerError)
	case "/particular":
		if r.Host != "api.example" || r.Header.Get("X-Token") != "t" || r.URL.Query().Get("exclude") != "etcd" {
			w.WriteHeader(http.StatusBadRequest)
		}
	case "/moved":
		http.Redirect(w, r, "/missing", http.StatusFound)
	case "/elsewhere":
		http.Redirect(w, r, "http://login.invalid/", http.StatusFound)
	case "/loop":
		http.Redirect(w, r, "/loop", http.StatusFound)
	case "/hang":
		<-r.Context().Done()
	default:
		http.NotFound(w, r)
	}
}

// podNetwork serves HTTP at the pod's port 80, HTTPS at 443 and gRPC at 50, and refuses all else.
func podNetwork(t *testing.T) func(context.Context, string, string) (net.Conn, error) {
	plain, secure := httptest.NewServer(http.HandlerFunc(answer)), httptest.NewTLSServer(http.HandlerFunc(answer))
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, states := grpc.NewServer(), grpchealth.NewServer()
	states.SetServingStatus("down", health.HealthCheckResponse_NOT_SERVING)
	health.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	onlyHTTP2, secureGRPC := httptest.NewUnstartedServer(http.HandlerFunc(answer)), httptest.NewUnstartedServer(server)
	onlyHTTP2.Config.Protocols, secureGRPC.EnableHTTP2 = &http.Protocols{}, true
	onlyHTTP2.Config.Protocols.SetUnencryptedHTTP2(true)
	onlyHTTP2.Start()
	secureGRPC.StartTLS()
	t.Cleanup(onlyHTTP2.Close)
	t.Cleanup(secureGRPC.Close)

	routes := map[string]net.Listener{
		"192.0.2.10:82": onlyHTTP2.Listener, "192.0.2.10:52": secureGRPC.Listener,
		"192.0.2.10:80": plain.Listener, "192.0.2.10:443": secure.Listener, "192.0.2.10:50": listener, "[2001:db8::1]:80": plain.Listener,
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if routes[address] == nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New("connection refused")}
		}
		return new(net.Dialer).DialContext(ctx, network, routes[address].Addr().String())
	}
}

func TestRun(t *testing.T) {
	dial := podNetwork(t)
	for probe, want := range map[string]string{
		`httpGet: {port: 80, path: /ok}`:                      "",
		`httpGet: {port: "80", path: ok}`:                     "",
		`httpGet: {port: secure, scheme: HTTPS, path: /ok}`:   "",
		`httpGet: {host: "2001:db8::1", port: 80, path: /ok}`: "",
		`httpGet: {port: 80, path: /elsewhere}`:               "",
		`httpGet: {port: 80, path: "/particular?exclude=etcd", httpHeaders: [{name: host, value: api.example}, {name: X-Token, value: t}]}`: "",

		`httpGet: {port: 80, path: /unready}`:                 "probe of 192.0.2.10:80/unready: 500 Internal Server Error (etcd failed)",
		`httpGet: {port: 80, path: /moved}`:                   "404 Not Found",
		`httpGet: {port: 80, path: /loop}`:                    "too many redirects",
		`httpGet: {port: 80, path: /hang}, timeoutSeconds: 0`: "no answer in 1s",
		`httpGet: {port: 81, path: /ok}`:                      "probe of 192.0.2.10:81/ok: connection refused",
		`httpGet: {port: 80, scheme: HTTPS, path: /ok}`:       "HTTP response to HTTPS",
		`httpGet: {port: missing}`:                            `port "missing", which the container does not declare`,

		`httpGet: {port: 82, path: /ok, protocol: HTTP2}`: "",
		`grpc: {port: 52, mode: TLS}`:                     "",

		`tcpSocket: {port: 80}`: "",
		`tcpSocket: {port: 81}`: "probe of 192.0.2.10:81: connection refused",

		`grpc: {port: 50}`:                 "",
		`grpc: {port: 50, service: down}`:  "NOT_SERVING",
		`grpc: {port: 50, service: other}`: "unknown service",
		`grpc: {port: 51}`:                 "connection refused",

		`exec: {command: [healthy]}`:                 "",
		`exec: {command: [sick]}, timeoutSeconds: 7`: `probe ["sick"]: failed within 7s`,
	} {
		t.Run(probe, func(t *testing.T) {
			if !strings.Contains(probe, "timeoutSeconds") {
				probe += ", timeoutSeconds: 30"
			}
			pod := target(t, "{ports: [{name: secure, containerPort: 443}], livenessProbe: {"+probe+"}}")
			pod.Dial = dial
			pod.Exec = func(_ context.Context, command []string, timeout time.Duration) error {
				if command[0] == "sick" {
					return fmt.Errorf("failed within %s", timeout)
				}
				return nil
			}
			if err := pod.Run(t.Context()); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestRunsEachDistinctProbeOnceAndReadinessFirst(t *testing.T) {
	pod := target(t, `{livenessProbe: {exec: {command: [live]}}, startupProbe: {exec: {command: [live]}, periodSeconds: 1},
		readinessProbe: {exec: {command: [ready]}}}`)
	var ran []string
	pod.Exec = func(_ context.Context, command []string, _ time.Duration) error {
		ran = append(ran, command...)
		return nil
	}
	if err := pod.Run(t.Context()); err != nil || !slices.Equal(ran, []string{"ready", "live"}) {
		t.Errorf("ran %q, %v", ran, err)
	}
	if err := target(t, "{}").Run(t.Context()); err != nil {
		t.Errorf("with no probes, got %v", err)
	}
}

func TestAddresses(t *testing.T) {
	got := target(t, `{ports: [{name: p, containerPort: 2381}], startupProbe: {exec: {command: [x]}},
		readinessProbe: {httpGet: {host: "::1", port: p}}, livenessProbe: {grpc: {port: 50}}}`).Addresses()
	if want := []string{"[::1]:2381", "192.0.2.10:50"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
