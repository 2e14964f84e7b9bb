package cluster

import (
	"context"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func leasesPath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
}

// lease reads a Lease. If there is none, it returns an empty one with no resourceVersion.
func (c *Client) lease(ctx context.Context, namespace, name string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	err := c.get(ctx, leasesPath(namespace)+"/"+name, lease)
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, nil
	}
	return lease, err
}

func (c *Client) saveLease(ctx context.Context, lease *coordinationv1.Lease) error {
	if lease.ResourceVersion == "" {
		return c.send(ctx, http.MethodPost, leasesPath(lease.Namespace), lease)
	}
	return c.send(ctx, http.MethodPut, leasesPath(lease.Namespace)+"/"+lease.Name, lease)
}

func identityOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// durationOf returns zero for a lease that has no duration.
func durationOf(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

func timeOf(t *metav1.MicroTime) time.Time { return ptr.Deref(t, metav1.MicroTime{}).UTC() }
