package clustertest

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"kubestep/internal/labtest"
)

// Run starts a program, which runs until kill is called or the test ends.
func (c *Cluster) Run(program string, args ...string) (kill func()) {
	c.t.Helper()
	log, err := os.CreateTemp(c.dir, "log")
	c.must(err)
	defer func() { _ = log.Close() }()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	c.must(cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	c.t.Cleanup(func() {
		kill()
		if text, _ := os.ReadFile(log.Name()); c.t.Failed() {
			c.t.Logf("%s ended with:\n%s", filepath.Base(program), text[max(0, len(text)-600):])
		}
	})
	return kill
}

// Kubectl runs the first server's kubectl, which must succeed, and returns its output.
func (c *Cluster) Kubectl(args ...string) string {
	c.t.Helper()
	args = append(args, "--kubeconfig="+c.Kubeconfig, "--cache-dir="+c.path("kubectl"))
	var stderr strings.Builder
	cmd := exec.Command(labtest.Kube(c.t, c.Server.Version, "kubectl"), args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%v: %v: %s", cmd.Args, err, &stderr)
	}
	return string(output)
}

// APIServer is one kube-apiserver, which keeps its port across restarts.
type APIServer struct {
	URL, Port string
	// Version is the exact release, without a "v".
	Version string
	// Kill ends the process at once.
	Kill func()

	cluster *Cluster
	flags   []string
}

// AddServer starts another API server on the same etcd.
func (c *Cluster) AddServer(version string, flags ...string) *APIServer {
	c.t.Helper()
	port := FreePort(c.t)
	s := &APIServer{
		URL: "https://127.0.0.1:" + port, Port: port, Version: labtest.KubeVersion(c.t, version), cluster: c,
		flags: flags,
	}
	s.Start()
	return s
}

// Start starts the server again after Kill, and waits until it is ready.
func (s *APIServer) Start() {
	c := s.cluster
	c.t.Helper()
	s.Kill = c.Run(labtest.Kube(c.t, s.Version, "kube-apiserver"), append([]string{
		"--etcd-servers=" + c.etcdURL, "--bind-address=127.0.0.1", "--secure-port=" + s.Port,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file=" + c.path("server.crt"), "--tls-private-key-file=" + c.path("server.key"),
		"--token-auth-file=" + c.path("tokens.csv"), "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path("sa.key"), "--service-account-signing-key-file=" + c.path("sa.key"),
		"--disable-admission-plugins=ServiceAccount", // no controller makes the accounts
	}, s.flags...)...)
	for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system"} {
		Eventually(c.t, func() error {
			_, err := c.request(http.MethodGet, s.URL+path, nil)
			return err
		})
	}
}
