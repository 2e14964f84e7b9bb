// Package clustertest runs a real etcd and real API servers on loopback for a
// test. There is no kubelet: the test writes the Node and Pod objects itself.
package clustertest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"kubestep/internal/labtest"
	"kubestep/internal/retry"
)

// Cluster is one etcd and the API servers in front of it.
type Cluster struct {
	// Server is the first API server, which Kubeconfig names and Do talks to.
	Server *APIServer
	// Kubeconfig is the path of an administrator's credentials.
	Kubeconfig string

	t          testing.TB
	dir, token string
	etcdURL    string
	http       *http.Client
}

// Start returns once an API server of a lab release, such as "1.34", is ready. Its processes end with the test.
func Start(t testing.TB, version string, flags ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: t.TempDir(), token: rand.Text(), etcdURL: "http://127.0.0.1:" + FreePort(t)}
	c.writeCredentials()
	peer := "http://127.0.0.1:" + FreePort(t)
	c.Run(labtest.Etcd(t, "3.6"), "--data-dir="+c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	c.Server = c.AddServer(version, flags...)
	c.Kubeconfig = c.KubeconfigFor(c.Server.URL)
	return c
}

// With returns the same cluster, but reports its failures to a subtest.
func (c *Cluster) With(t testing.TB) *Cluster {
	copied := *c
	copied.t = t
	return &copied
}

func (c *Cluster) writeCredentials() {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"kubernetes.default.svc"})
	c.must(err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	c.must(err)
	c.write("server.crt", string(certificate))
	c.write("server.key", string(key))
	c.write("sa.key", string(signingKey))
	c.write("tokens.csv", c.token+",admin,admin,system:masters\n")

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 16}
	c.http = &http.Client{Timeout: time.Minute, Transport: transport}
}

// KubeconfigFor writes the administrator's credentials for another address, and returns the file's path.
func (c *Cluster) KubeconfigFor(url string) string {
	return c.write(rand.Text()+".conf", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`,
		url, c.path("server.crt"), c.token))
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) write(name, text string) (path string) {
	c.t.Helper()
	c.must(os.WriteFile(c.path(name), []byte(text), 0o600))
	return c.path(name)
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// FreePort returns a loopback port on which nothing listens.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Eventually repeats a check until it passes, and fails the test if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := retry.For(t.Context(), 2*time.Minute, func(context.Context) error { return check() }); err != nil {
		t.Fatal(err)
	}
}
