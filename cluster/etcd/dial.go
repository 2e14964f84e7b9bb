package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// window limits how much data etcd may send before it is written to disk. gRPC's default grows to 16 MB.
const window = 1 << 20

// dialer connects to one member at a time.
type dialer struct{ tls *tls.Config }

func (a Access) dialer() (dialer, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.CAFile != "" {
		text, err := os.ReadFile(a.CAFile)
		if err != nil {
			return dialer{}, fmt.Errorf("reading etcd's CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return dialer{}, fmt.Errorf("reading etcd's CA: %s holds no certificate", a.CAFile)
		}
	}
	var problems []string
	for _, client := range a.Clients {
		certificate, err := client.load()
		if err == nil {
			config.Certificates = []tls.Certificate{certificate}
			return dialer{config}, nil
		}
		problems = append(problems, err.Error())
	}
	if len(problems) > 0 {
		return dialer{}, fmt.Errorf("no usable client certificate for etcd: %s", strings.Join(problems, "; "))
	}
	return dialer{config}, nil
}

func (k KeyPair) load() (tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(k.CertFile, k.KeyFile)
	if err != nil {
		return certificate, fmt.Errorf("%s: %w", k.CertFile, err)
	}
	if end := certificate.Leaf.NotAfter; time.Now().After(end) {
		return certificate, fmt.Errorf("%s expired on %s", k.CertFile, end.Format(time.DateOnly))
	}
	return certificate, nil
}

// dial does not wait for the connection. Callers use the generated stubs on it:
// the client's own methods wait until it is ready, which turns a refused
// connection or a bad certificate into a bare timeout.
func (d dialer) dial(ctx context.Context, endpoint string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Context:   ctx,
		Endpoints: []string{endpoint},
		TLS:       d.tls.Clone(),
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{
			// An operator's HTTPS_PROXY is for registries, not for the control plane.
			grpc.WithNoProxy(),
			grpc.WithStaticStreamWindowSize(window),
			grpc.WithStaticConnWindowSize(window),
			grpc.WithChainUnaryInterceptor(func(
				ctx context.Context, method string, request, reply any,
				conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
			) error {
				start := time.Now()
				err := invoke(ctx, method, request, reply, conn, options...)
				logCall(ctx, endpoint, method, start, err)
				return err
			}),
		},
	})
}

// withMember tries one endpoint after another until do succeeds.
func (a Access) withMember(ctx context.Context, do func(*grpc.ClientConn) error) error {
	d, err := a.dialer()
	if err != nil {
		return err
	}
	var problems []string
	for _, endpoint := range slices.Concat(a.Endpoints, a.Fallbacks) {
		client, err := d.dial(ctx, endpoint)
		if err == nil {
			err = do(client.ActiveConnection())
			_ = client.Close()
		}
		if err == nil {
			return nil
		}
		problems = append(problems, endpoint+": "+cause(err))
	}
	return errors.New(strings.Join(problems, "; "))
}

func logCall(ctx context.Context, endpoint, method string, start time.Time, err error) {
	slog.DebugContext(ctx, "etcd call", "endpoint", endpoint, "method", method,
		"duration", time.Since(start), "error", err)
}

// cause strips gRPC's wrapping from an error.
func cause(err error) string {
	if errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded {
		return "timed out"
	}
	message := status.Convert(err).Message()
	if _, inner, ok := strings.Cut(message, `desc = "`); ok {
		message = strings.TrimSuffix(inner, `"`)
	}
	for _, prefix := range []string{"transport: ", "Error while dialing: "} {
		message = strings.TrimPrefix(message, prefix)
	}
	return message
}
