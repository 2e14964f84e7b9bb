package cluster

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestTheBaselineDoesNotWaitForALocalServerThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kubeconfig := kubeconfigFor(t, "https://own.invalid:6443")
		var attempts atomic.Int32
		dial := func(_ context.Context, _, address string) (net.Conn, error) {
			if address == "own.invalid:6443" {
				attempts.Add(1)
			}
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		_, err := leaseServer{}.connect(t).ReadBaseline(t.Context(), Local{NodeName: "cp1", KubeletKubeconfig: kubeconfig, Dial: dial})
		if !errors.Is(err, ErrNoAnswer) || attempts.Load() != 1 {
			t.Errorf("after %d attempts as the kubelet, got %v", attempts.Load(), err)
		}
	})
}
