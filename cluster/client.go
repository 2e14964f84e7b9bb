// Package cluster asks a cluster's API servers what a node cannot see for
// itself, and keeps kubestep's lock and kubeadm's records there.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"kubestep/manifest"
)

// AdminKubeconfig is where kubeadm leaves an administrator's credentials on a control-plane node.
const AdminKubeconfig = "/etc/kubernetes/admin.conf"

// Every API server's certificate has this name and no kubelet's does, whereas
// an address may be missing from it (127.0.0.1 is) or belong to a kubelet's.
const apiServerName = "kubernetes.default.svc"

// Options says how to reach a cluster.
type Options struct {
	// Kubeconfig is AdminKubeconfig when empty.
	Kubeconfig string
	// LocalServer is the URL of this node's API server (see ServerURL), which is tried first. It may be empty.
	LocalServer string
	// Timeout bounds one request to one server. It is 5 s when zero.
	Timeout time.Duration
}

// Client talks to whichever API server answers. It is safe for concurrent use.
type Client struct {
	config   *rest.Config
	codecs   runtime.NegotiatedSerializer
	timeout  time.Duration
	onNode   bool
	pageSize int64

	mu sync.Mutex
	// servers are in the order to try them: the last one to answer comes first.
	servers []*server
	// elections holds what the last Inventory learned; see election.
	elections map[manifest.Component]election
}

type server struct {
	url string
	*rest.RESTClient
}

// Connect reads the kubeconfig. It makes no request.
func Connect(o Options) (*Client, error) {
	path := cmp.Or(o.Kubeconfig, AdminKubeconfig)
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%s names no cluster", path)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	c := &Client{
		config:   config,
		codecs:   serializer.NewCodecFactory(scheme).WithoutConversion(),
		timeout:  cmp.Or(o.Timeout, 5*time.Second),
		onNode:   o.LocalServer != "",
		pageSize: 500,
	}
	for _, address := range []string{o.LocalServer, config.Host} {
		if address == "" {
			continue
		}
		if _, err := c.learn(address); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return c, nil
}

// learn returns the server at a URL, and from now on fails over to it.
func (c *Client) learn(address string) (*server, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.servers, func(s *server) bool { return s.url == address }); i >= 0 {
		return c.servers[i], nil
	}
	config := rest.CopyConfig(c.config)
	if address != config.Host {
		config.Host, config.ServerName = address, apiServerName
		if c.onNode { // a proxy meant for registries would not reach the control plane's own network
			config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
		}
	}
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = c.codecs
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = "kubestep"
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return loggingTransport{next} })
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	s := &server{url: address, RESTClient: client}
	c.servers = append(c.servers, s)
	return s, nil
}

// loggingTransport logs each request without its query, headers or body, any of which may hold a secret.
type loggingTransport struct{ next http.RoundTripper }

func (t loggingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	start, status := time.Now(), 0
	response, err := t.next.RoundTrip(request)
	if err == nil {
		status = response.StatusCode
	}
	slog.DebugContext(request.Context(), "API request", "server", request.URL.Host, "method", request.Method,
		"path", request.URL.Path, "status", status, "duration", time.Since(start), "error", err)
	return response, err
}

// request leaves retries to the caller, who has other servers to try.
func (s *server) request(verb, path string) *rest.Request {
	return s.Verb(verb).AbsPath(path).MaxRetries(0)
}

// UnreachableError says that no API server could answer a request.
type UnreachableError struct {
	// Causes has one error for each server tried.
	Causes []error
}

func (e *UnreachableError) Error() string {
	causes := make([]string, len(e.Causes))
	for i, cause := range e.Causes {
		causes[i] = cause.Error()
	}
	return "the cluster cannot be asked: " + strings.Join(causes, "; ")
}

func (e *UnreachableError) Unwrap() []error { return e.Causes }

type call func(context.Context, *server) error

// do makes a call on one server after another until one answers it. A write may
// therefore be made twice, so every write in this package is conditional or repeatable.
func (c *Client) do(ctx context.Context, f call) error {
	c.mu.Lock()
	servers := slices.Clone(c.servers)
	c.mu.Unlock()

	var unreachable UnreachableError
	for _, s := range servers {
		err := c.on(ctx, s, f)
		if err == nil || isAnswer(err) {
			c.prefer(s)
			return err
		}
		unreachable.Causes = append(unreachable.Causes, fmt.Errorf("%s: %w", s.url, err))
		if ctx.Err() != nil {
			break
		}
	}
	return &unreachable
}

func (c *Client) on(ctx context.Context, s *server, f call) error {
	// The zero logger discards what client-go would print about a connection that breaks.
	ctx, cancel := context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), c.timeout)
	defer cancel()
	err := f(ctx, s)
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err // without the request's long URL
	}
	return err
}

// isAnswer reports whether any other server would have said the same. Forbidden
// is no answer: a server that has just started says it until it has read the RBAC rules.
func isAnswer(err error) bool {
	if apierrors.IsUnexpectedServerError(err) { // a proxy's page, say
		return false
	}
	return apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) ||
		apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsResourceExpired(err)
}

func (c *Client) prefer(s *server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.servers, s)
	copy(c.servers[1:i+1], c.servers[:i])
	c.servers[0] = s
}
