package cluster

import (
	"context"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	clientretry "k8s.io/client-go/util/retry"

	"kubestep/internal/retry"
)

const (
	nodesPath      = "/api/v1/nodes"
	systemPodsPath = "/api/v1/namespaces/kube-system/pods"
)

func (c *Client) get(ctx context.Context, path string, into runtime.Object) error {
	return c.do(ctx, func(ctx context.Context, s *server) error {
		return s.request(http.MethodGet, path).Do(ctx).Into(into)
	})
}

// send creates an object (POST), or updates it if its resourceVersion still matches (PUT).
func (c *Client) send(ctx context.Context, verb, path string, object runtime.Object) error {
	return c.do(ctx, func(ctx context.Context, s *server) error {
		return s.request(verb, path).Body(object).Do(ctx).Error()
	})
}

func (c *Client) patch(ctx context.Context, path string, kind types.PatchType, patch []byte) error {
	return c.do(ctx, func(ctx context.Context, s *server) error {
		return s.request(http.MethodPatch, path).SetHeader("Content-Type", string(kind)).Body(patch).Do(ctx).Error()
	})
}

// exists reports whether there is an object at path. Its kind need not be in the scheme.
func (c *Client) exists(ctx context.Context, path string) (bool, error) {
	err := c.do(ctx, func(ctx context.Context, s *server) error {
		return s.request(http.MethodGet, path).Do(ctx).Error()
	})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// retryOnConflict repeats a read, a change and a conditional write when another writer got in between.
// AlreadyExists is the conflict of two writers that both create the object.
func retryOnConflict(attempt func() error) error {
	backoff := clientretry.DefaultRetry
	backoff.Steps = 20 // every control-plane node may be asking for the lock at once
	isConflict := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return clientretry.OnError(backoff, isConflict, attempt)
}

// eachItem calls visit for each object at path, which may end with a label selector. Every page is decoded into a copy of emptyList, and may come from
// a different API server. The pager buffers no pages, which keeps the memory low in a large cluster.
func eachItem[T any](ctx context.Context, c *Client, path string, emptyList runtime.Object, visit func(T) error) error {
	path, selector, _ := strings.Cut(path, "?labelSelector=")
	pages := pager.ListPager{PageSize: c.pageSize}
	pages.PageFn = func(ctx context.Context, options metav1.ListOptions) (page runtime.Object, err error) {
		err = c.do(ctx, func(ctx context.Context, s *server) error {
			request := s.request(http.MethodGet, path).
				SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
			if _, untyped := emptyList.(runtime.Unstructured); untyped {
				request.SetHeader("Accept", runtime.ContentTypeJSON)
			}
			page = emptyList.DeepCopyObject()
			return request.Do(ctx).Into(page)
		})
		return page, err
	}
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(item runtime.Object) error { return visit(item.(T)) })
}

// defaultWait is how long a wait lasts when its context has no deadline.
const defaultWait = time.Minute

// await repeats an attempt until it succeeds. When time is up it returns the last error.
func await(ctx context.Context, attempt func(context.Context) error) error {
	if _, ok := ctx.Deadline(); ok {
		return retry.Until(ctx, attempt)
	}
	return retry.For(ctx, defaultWait, attempt)
}
