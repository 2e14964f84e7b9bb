package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestRequestsAreLoggedWithoutSecrets(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))

	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "secret body", http.StatusServiceUnavailable)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "admin.conf")
	must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "a",
		"clusters": [{"name": "a", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}],
		"users": [{"name": "a", "user": {"token": "secret-token"}}],
		"contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}]}`, server.URL), 0o600))
	client, err := Connect(Options{Kubeconfig: kubeconfig})
	must(t, err)

	_, _ = client.LockHolder(t.Context())
	server.Close()
	_, _ = client.LockHolder(t.Context())
	answered, failed, _ := strings.Cut(log.String(), "\n")
	if !strings.Contains(answered, "/leases/kubestep status=503 duration=") || !strings.Contains(failed, `error="`) ||
		strings.Contains(log.String(), "secret") {
		t.Errorf("the log is:\n%s", &log)
	}
}

// client-go's retry treats a context error as the end of its own wait. That must not turn a timeout into success.
func TestRetryOnConflictReturnsATimeout(t *testing.T) {
	if err := retryOnConflict(func() error { return context.DeadlineExceeded }); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	conflict := apierrors.NewConflict(schema.GroupResource{}, "lock", errors.New("changed"))
	if err := retryOnConflict(func() error { return conflict }); !apierrors.IsConflict(err) {
		t.Errorf("after the last attempt, got %v", err)
	}
}
