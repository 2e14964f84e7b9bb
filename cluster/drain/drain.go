// Package drain evicts a node's pods as `kubectl drain` does. It is a package of its own because it links in much of
// kubectl, which the tests of the other packages do without.
package drain

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	kubectl "k8s.io/kubectl/pkg/drain"

	"kubestep/cluster"
)

// Kubectl drains with kubectl's library. It leaves the pods of DaemonSets, and static pods.
type Kubectl struct{}

func newHelper(ctx context.Context, d cluster.Drain) (*kubectl.Helper, error) {
	config, err := clientcmd.BuildConfigFromFlags("", cmp.Or(d.Kubeconfig, cluster.AdminKubeconfig))
	if err != nil {
		return nil, err
	}
	config.UserAgent, config.WarningHandler, config.Timeout = "kubestep", rest.NoWarnings{}, 30*time.Second
	config.QPS, config.Burst = 50, 100
	client, err := kubernetes.NewForConfig(config)
	return &kubectl.Helper{
		Ctx: ctx, Client: client, Out: io.Discard, ErrOut: io.Discard, ChunkSize: 500, GracePeriodSeconds: -1,
		IgnoreAllDaemonSets: true, DeleteEmptyDirData: d.DeleteEmptyDirData, Force: d.DeleteUnmanaged,
		EvictErrorRetryDelay: time.Second,
	}, err
}

// Pods returns how many pods a drain would evict. It fails if one of them would lose data, or would not be started again.
func (Kubectl) Pods(ctx context.Context, d cluster.Drain) (int, error) {
	helper, err := newHelper(ctx, d)
	if err != nil {
		return 0, err
	}
	list, errs := helper.GetPodsForDeletion(d.Node)
	if len(errs) > 0 {
		return 0, inOurFlags(errors.Join(errs...))
	}
	return len(list.Pods()), nil
}

// Evict evicts the pods and waits until they have gone. It tries again for as long as a disruption budget forbids an eviction.
func (Kubectl) Evict(ctx context.Context, d cluster.Drain, timeout time.Duration) error {
	helper, err := newHelper(ctx, d)
	if err != nil {
		return err
	}
	var refusal lastRefusal
	helper.Timeout, helper.ErrOut = timeout, &refusal
	err = kubectl.RunNodeDrain(helper, d.Node)
	if text := refusal.Load(); err != nil && text != nil {
		err = errors.Join(errors.New(*text), err)
	}
	return inOurFlags(err)
}

// lastRefusal keeps the reason for which an eviction was last refused, since kubectl's own error names only the timeout.
type lastRefusal struct{ atomic.Pointer[string] }

func (l *lastRefusal) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "error when evicting") {
		l.Store(&text)
	}
	return len(line), nil
}

func inOurFlags(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.ReplaceAll(err.Error(), "--force", "--delete-unmanaged-pods"))
}
