package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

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

// send creates an object (POST) or updates it on condition of its resourceVersion (PUT).
func (c *Client) send(ctx context.Context, verb, path string, object runtime.Object) error {
	return c.do(ctx, func(ctx context.Context, s *server) error {
		return s.request(verb, path).Body(object).Do(ctx).Error()
	})
}

// exists works for any kind of object, in the scheme or not.
func (c *Client) exists(ctx context.Context, path string) (bool, error) {
	err := c.do(ctx, func(ctx context.Context, s *server) error {
		return s.request(http.MethodGet, path).Do(ctx).Error()
	})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// untilNoConflict repeats a read, change and conditional write for as long as another writer gets in between.
func untilNoConflict(attempt func() error) error {
	const attempts = 20
	var err error
	for range attempts {
		if err = attempt(); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			break
		}
	}
	return err
}

func (c *Client) page(s *server, path, token string) *rest.Request {
	request := s.request(http.MethodGet, path).Param("limit", strconv.Itoa(c.pageSize))
	if token != "" {
		request.Param("continue", token)
	}
	return request
}

// eachPage lists a kind that the scheme knows, holding one page in memory at a time.
func eachPage[L any, P interface {
	*L
	runtime.Object
	GetContinue() string
}](ctx context.Context, c *Client, path string, visit func(P)) error {
	for token := ""; ; {
		var page P
		err := c.do(ctx, func(ctx context.Context, s *server) error {
			page = new(L)
			return c.page(s, path, token).Do(ctx).Into(page)
		})
		if err != nil {
			return err
		}
		visit(page)
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

// listJSON lists any kind into a struct of the few fields wanted, which keeps its API package out of the binary.
func listJSON[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	var items []T
	for token := ""; ; {
		var body []byte
		err := c.do(ctx, func(ctx context.Context, s *server) error {
			result := c.page(s, path, token).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
			body, _ = result.Raw()
			return result.Error()
		})
		if err != nil {
			return nil, err
		}
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, err
		}
		items = append(items, page.Items...)
		if token = page.Metadata.Continue; token == "" {
			return items, nil
		}
	}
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
