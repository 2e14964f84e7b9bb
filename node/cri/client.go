// Package cri talks to the container runtime as the kubelet does.
package cri

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// callTimeout bounds every call that should answer at once.
const callTimeout = 10 * time.Second

// Client is a connection to a runtime. It reconnects by itself when the runtime restarts.
type Client struct {
	runtime api.RuntimeServiceClient
	images  api.ImageServiceClient
	conns   []*grpc.ClientConn
}

// Dial prepares a client; the first call connects.
func Dial(runtimeEndpoint, imageEndpoint string) (*Client, error) {
	c := &Client{}
	for _, endpoint := range []string{runtimeEndpoint, imageEndpoint} {
		conn, err := grpc.NewClient(endpoint,
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithNoProxy(),
			grpc.WithUnaryInterceptor(logCall),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{
					BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: 500 * time.Millisecond,
				},
				MinConnectTimeout: callTimeout,
			}))
		if err != nil {
			c.Close()
			return nil, fmt.Errorf("runtime endpoint %s: %w", endpoint, err)
		}
		c.conns = append(c.conns, conn)
	}
	c.runtime, c.images = api.NewRuntimeServiceClient(c.conns[0]), api.NewImageServiceClient(c.conns[1])
	return c, nil
}

// Close disconnects.
func (c *Client) Close() {
	for _, conn := range c.conns {
		_ = conn.Close()
	}
}

// call makes one request with a time limit.
func call[Request, Response any](ctx context.Context, limit time.Duration,
	method func(context.Context, *Request, ...grpc.CallOption) (*Response, error), request *Request,
) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := method(ctx, request)
	if s, ok := status.FromError(err); ok && err != nil {
		return nil, callError{s}
	}
	return response, err
}

// callError is a gRPC error without the protocol's preamble.
type callError struct{ status *status.Status }

func (e callError) Error() string { return e.status.Message() }

func (e callError) GRPCStatus() *status.Status { return e.status }
