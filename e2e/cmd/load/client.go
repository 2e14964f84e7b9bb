package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"sigs.k8s.io/yaml"
)

const requestTimeout = 2 * time.Second

func readCredentials(path string) (*tls.Config, error) {
	var kubeconfig struct {
		Clusters []struct {
			Cluster struct {
				Authority []byte `json:"certificate-authority-data"`
			} `json:"cluster"`
		} `json:"clusters"`
		Users []struct {
			User struct {
				Certificate []byte `json:"client-certificate-data"`
				Key         []byte `json:"client-key-data"`
			} `json:"user"`
		} `json:"users"`
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(data, &kubeconfig); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	roots := x509.NewCertPool()
	if len(kubeconfig.Clusters) != 1 || len(kubeconfig.Users) != 1 || !roots.AppendCertsFromPEM(kubeconfig.Clusters[0].Cluster.Authority) {
		return nil, fmt.Errorf("%s: want one cluster and one user, with their certificates inline", path)
	}
	pair, err := tls.X509KeyPair(kubeconfig.Users[0].User.Certificate, kubeconfig.Users[0].User.Key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, nil
}

// A client keeps one HTTP/2 connection, as client-go does, and stays with a server until it fails.
// Unlike client-go it never waits to try again, which would hide how long the server was away.
type client struct {
	http    *http.Client
	servers []string
	current atomic.Int64
}

func newClient(credentials *tls.Config, servers []string) *client {
	return &client{servers: servers, http: &http.Client{Transport: &http.Transport{
		TLSClientConfig:   credentials.Clone(),
		ForceAttemptHTTP2: true,
		DialContext:       (&net.Dialer{Timeout: requestTimeout}).DialContext,
	}}}
}

// call tries each server at most once, and returns the first successful answer.
func (c *client) call(ctx context.Context, timeout time.Duration, method, path, body string) (answer []byte, err error) {
	first := int(c.current.Load())
	for i := range c.servers {
		index := (first + i) % len(c.servers)
		var status int
		status, answer, err = c.callServer(ctx, timeout, method, "https://"+c.servers[index]+path, body)
		if err == nil || status == http.StatusNotFound || status == http.StatusConflict {
			c.current.Store(int64(index))
			break
		}
	}
	return answer, err
}

func (c *client) callServer(ctx context.Context, timeout time.Duration, method, url, body string) (int, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return response.StatusCode, answer, err
}
