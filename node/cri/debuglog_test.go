package cri

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// logged returns the debug log of one call for each of the results.
func logged(t *testing.T, request any, results ...error) string {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	for _, result := range results {
		invoke := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return result }
		_ = logCall(t.Context(), t.Name(), request, nil, nil, invoke)
	}
	return log.String()
}

func TestTheDebugLogHasNoSecrets(t *testing.T) {
	for _, request := range []any{
		&api.PullImageRequest{Auth: &api.AuthConfig{Password: "hunter2"}},
		&api.CreateContainerRequest{Config: &api.ContainerConfig{Args: []string{"--token=hunter2"}}},
		&api.StartContainerRequest{},
	} {
		log := logged(t, request, status.Error(codes.PermissionDenied, "hunter2 is wrong"))
		if !strings.Contains(log, "PermissionDenied") || strings.Contains(log, "hunter2") {
			t.Errorf("%T: got %q", request, log)
		}
	}
}

func TestAPolledCallIsLoggedWhenItsResultChanges(t *testing.T) {
	down := status.Error(codes.Unavailable, "down")
	log := logged(t, &api.ListContainersRequest{}, down, down, down, nil, nil)
	if strings.Count(log, "\n") != 2 || !strings.Contains(log, "Unavailable") {
		t.Errorf("got %q", log)
	}
}
