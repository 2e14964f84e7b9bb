// Package cluster reads the state of the whole cluster from its API servers, and maintains kubestep's lock and the
// kubeadm-config ConfigMap.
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

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// AdminKubeconfig is where kubeadm leaves an administrator's credentials on a control-plane node.
const AdminKubeconfig = "/etc/kubernetes/admin.conf"

// apiServerName is the TLS server name for direct connections. Every API server's certificate has it and no kubelet's
// does. An IP address may be missing from the certificate, as 127.0.0.1 is, or may also be in a kubelet's.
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
	options  Options
	codecs   runtime.NegotiatedSerializer
	timeout  time.Duration
	pageSize int64

	mu sync.Mutex
	// servers are in the order to try them: the last one to answer comes first.
	servers []*server
	config  *rest.Config
}

type server struct {
	url string
	*rest.RESTClient
}

// Connect reads the kubeconfig. It makes no request.
func Connect(o Options) (*Client, error) {
	scheme := runtime.NewScheme()
	err := errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme),
		authenticationv1.AddToScheme(scheme), rbacv1.AddToScheme(scheme))
	if err != nil {
		return nil, err
	}
	c := &Client{
		options:  o,
		codecs:   serializer.NewCodecFactory(scheme).WithoutConversion(),
		timeout:  cmp.Or(o.Timeout, 5*time.Second),
		pageSize: 500,
	}
	if err := c.Reload(o.LocalServer); err != nil {
		return nil, err
	}
	return c, nil
}

// Reload reads the kubeconfig again and takes a new address for this node's API server, after a change to either.
func (c *Client) Reload(localServer string) error {
	path := cmp.Or(c.options.Kubeconfig, AdminKubeconfig)
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return fmt.Errorf("%s names no cluster", path)
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := []string{localServer, config.Host}
	for _, s := range c.servers {
		addresses = append(addresses, s.url)
	}
	var servers []*server
	for i, address := range addresses {
		if address == "" || slices.Contains(addresses[:i], address) {
			continue
		}
		s, err := c.newServer(config, address)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		servers = append(servers, s)
	}
	c.config, c.servers = config, servers
	return nil
}

// serverAt returns the server at a URL, and adds it to those that the client fails over to.
func (c *Client) serverAt(address string) (*server, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.servers, func(s *server) bool { return s.url == address }); i >= 0 {
		return c.servers[i], nil
	}
	s, err := c.newServer(c.config, address)
	if err == nil {
		c.servers = append(c.servers, s)
	}
	return s, err
}

func (c *Client) newServer(credentials *rest.Config, address string) (*server, error) {
	config := rest.CopyConfig(credentials)
	if address != config.Host {
		config.Host, config.ServerName = address, apiServerName
		if c.options.LocalServer != "" { // a proxy meant for registries would not reach the control plane's own network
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
	return &server{url: address, RESTClient: client}, err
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

// request disables client-go's retries, because the caller tries other servers instead.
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
	return "the cluster's state cannot be read: " + strings.Join(causes, "; ")
}

func (e *UnreachableError) Unwrap() []error { return e.Causes }

type call func(context.Context, *server) error

// do tries a call on one server after another until one returns a definitive response. A write may therefore be made
// twice, so every write in this package is conditional or idempotent.
func (c *Client) do(ctx context.Context, f call) error {
	c.mu.Lock()
	servers := slices.Clone(c.servers)
	c.mu.Unlock()

	var unreachable UnreachableError
	for _, s := range servers {
		err := c.callServer(ctx, s, f)
		if err == nil || isDefinitive(err) {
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

func (c *Client) callServer(ctx context.Context, s *server, f call) error {
	// The zero logger discards what client-go would print about a connection that breaks.
	ctx, cancel := context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), c.timeout)
	defer cancel()
	err := f(ctx, s)
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err // without the request's long URL
	}
	return err
}

// isDefinitive reports whether any other server would return the same error. Forbidden is not definitive: a server
// that has just started returns it until it has read the RBAC rules.
func isDefinitive(err error) bool {
	if apierrors.IsUnexpectedServerError(err) { // such as a proxy's error page
		return false
	}
	return apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) ||
		apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsResourceExpired(err)
}

func (c *Client) prefer(s *server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.servers, s); i > 0 { // Reload may have replaced it
		copy(c.servers[1:i+1], c.servers[:i])
		c.servers[0] = s
	}
}
