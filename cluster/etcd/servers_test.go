//go:build integration

package etcd

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kubestep/internal/labtest"
)

// server is a real etcd process, with kubeadm's flags and certificates.
type server struct {
	t       testing.TB
	access  Access
	args    []string
	logPath string
	process *exec.Cmd
	exited  chan struct{}
}

// newServers prepares the members of one cluster without starting them.
func newServers(t testing.TB, count int) []*server {
	t.Helper()
	pki := filepath.Join(t.TempDir(), "etcd")
	ca := newCA(t)
	writeFile(t, filepath.Join(pki, "ca.crt"), ca.pem)
	ca.issue(t, filepath.Join(pki, "server"), time.Hour)
	ca.issue(t, filepath.Join(pki, "healthcheck-client"), time.Hour)

	var peers, initialCluster []string
	for i := range count {
		peers = append(peers, "http://"+freeAddress(t))
		initialCluster = append(initialCluster, fmt.Sprintf("cp%d=%s", i+1, peers[i]))
	}
	var servers []*server
	for i, peer := range peers {
		dir, client := t.TempDir(), "https://"+freeAddress(t)
		s := &server{t: t, logPath: filepath.Join(dir, "log"), args: []string{
			fmt.Sprintf("--name=cp%d", i+1), "--data-dir=" + filepath.Join(dir, "data"),
			"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer,
			"--initial-cluster=" + strings.Join(initialCluster, ","),
			"--client-cert-auth=true", "--trusted-ca-file=" + pki + "/ca.crt",
			"--cert-file=" + pki + "/server.crt", "--key-file=" + pki + "/server.key",
			"--heartbeat-interval=50", "--election-timeout=500", "--unsafe-no-fsync",
		}}
		var err error
		if s.access, err = Local(pod(t, "etcd", s.args, map[string]string{pki: pki, dir: dir})); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			s.kill()
			if log, _ := os.ReadFile(s.logPath); t.Failed() {
				t.Logf("%s ended with:\n%s", s.access.Member.Name, log[max(0, len(log)-2000):])
			}
		})
		servers = append(servers, s)
	}
	return servers
}

// startCluster starts one member for each version, and waits for the cluster version to be decided.
func startCluster(t testing.TB, versions ...string) []*server {
	t.Helper()
	servers := newServers(t, len(versions))
	for i, s := range servers {
		s.start(versions[i])
	}
	for _, s := range servers {
		s.await("a cluster version", func(c Cluster) bool {
			local, _ := c.Local()
			return local.Health == Healthy && !c.Version.IsZero() && !c.oldestKnown().IsZero() && problems(c.Members) == ""
		})
	}
	return servers
}

func (s *server) start(version string, flags ...string) {
	s.t.Helper()
	program := labtest.Etcd(s.t, version)
	log, err := os.Create(s.logPath)
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	process, exited := exec.Command(program, append(s.args, flags...)...), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
}

func (s *server) signal(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal)
		<-s.exited
		s.process = nil
	}
}

func (s *server) kill() { s.signal(syscall.SIGKILL) }
func (s *server) stop() { s.signal(syscall.SIGTERM) }

// move restarts the member on a version and waits until it has rejoined.
func (s *server) move(version string, flags ...string) {
	s.t.Helper()
	s.stop()
	s.start(version, flags...)
	s.rejoin(version)
}

func (s *server) rejoin(version string) {
	s.t.Helper()
	want := v(labtest.EtcdVersion(s.t, version))
	eventually(s.t, func() error { return Rejoined(s.t.Context(), s.access, want, 0) })
}

// refusesData starts a version and requires it to exit over the data's version.
func (s *server) refusesData(version string) {
	s.t.Helper()
	s.start(version)
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.t.Fatalf("etcd %s accepts the data", version)
	}
	log, _ := os.ReadFile(s.logPath)
	if text := string(log); !strings.Contains(text, "invalid downgrade") && !strings.Contains(text, "is not supported") {
		s.t.Fatalf("etcd %s exited for another reason", version)
	}
}

func (s *server) await(what string, reached func(Cluster) bool) (cluster Cluster) {
	s.t.Helper()
	eventually(s.t, func() (err error) {
		if cluster, err = Inspect(s.t.Context(), s.access); err == nil && !reached(cluster) {
			return fmt.Errorf("no sign of %s in %+v", what, cluster)
		}
		return err
	})
	return cluster
}

func (s *server) client() *clientv3.Client {
	s.t.Helper()
	d, err := s.access.dialer()
	if err != nil {
		s.t.Fatal(err)
	}
	client, err := d.dial(context.Background(), s.access.Endpoints[0])
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *server) do(op clientv3.Op) (response clientv3.OpResponse) {
	s.t.Helper()
	client := s.client()
	eventually(s.t, func() (err error) {
		response, err = call(s.t.Context(), func(ctx context.Context) (clientv3.OpResponse, error) { return client.Do(ctx, op) })
		return err
	})
	return response
}

func (s *server) put(key, value string) int64 {
	s.t.Helper()
	return s.do(clientv3.OpPut(key, value)).Put().Header.Revision
}

func (s *server) get(key string) (value string, revision int64) {
	s.t.Helper()
	response := s.do(clientv3.OpGet(key)).Get()
	for _, kv := range response.Kvs {
		value = string(kv.Value)
	}
	return value, response.Header.Revision
}

func (s *server) path(parts ...string) string {
	return filepath.Join(append([]string{s.access.Member.DataDir}, parts...)...)
}

// patience only stops a broken test from hanging; no result depends on it.
const patience = 45 * time.Second

func eventually(t testing.TB, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

var portsTried atomic.Int32

// freeAddress stays below the ephemeral range, so that no client takes a port while its server restarts.
func freeAddress(t testing.TB) string {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+(os.Getpid()*200+int(portsTried.Add(1)))%12000)
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
	t.Fatal("no free port")
	return ""
}

func (a authority) issue(t testing.TB, stem string, life time.Duration) KeyPair {
	t.Helper()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: filepath.Base(stem)}, NotAfter: time.Now().Add(life),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, a.certificate, key.Public(), a.key))
	writeFile(t, stem+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	writeFile(t, stem+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
	return KeyPair{stem + ".crt", stem + ".key"}
}
