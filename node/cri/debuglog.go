package cri

import (
	"context"
	"errors"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/node/internal/calllog"
)

// logCall is the interceptor that writes runtime calls to the debug log.
func logCall(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	start := time.Now()
	err := invoke(ctx, method, request, reply, conn, options...)
	logged := err
	switch request.(type) {
	case *api.ExecSyncRequest: // a probe, which is logged when its result changes
		return err
	case *api.ListContainersRequest, *api.ListPodSandboxRequest,
		*api.ContainerStatusRequest, *api.PodSandboxStatusRequest:
		calllog.Polled(ctx, "runtime call", path.Base(method), start, status.Code(err).String())
		return err
	case *api.PullImageRequest, *api.CreateContainerRequest, *api.StartContainerRequest:
		if err != nil { // the message may quote a signed URL, an argument or a variable
			logged = errors.New(status.Code(err).String())
		}
	}
	attrs := []any{"method", path.Base(method)}
	switch r := request.(type) {
	case interface{ GetContainerId() string }:
		attrs = append(attrs, "container", r.GetContainerId())
	case interface{ GetPodSandboxId() string }:
		attrs = append(attrs, "sandbox", r.GetPodSandboxId())
	case interface{ GetImage() *api.ImageSpec }:
		attrs = append(attrs, "image", r.GetImage().GetImage())
	}
	calllog.Done(ctx, "runtime call", start, logged, attrs...)
	return err
}
