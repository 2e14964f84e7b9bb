package isolation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kms "k8s.io/kms/apis/v2"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
)

// startSubstitutes serves what the programs would get from outside the node, and unpacks the data.
func (c *controlPlane) startSubstitutes() error {
	errs := []error{serveWebhooks()}
	if c.SubstituteEtcd {
		errs = append(errs, serveEtcd(c.WithData))
	}
	for _, p := range c.Programs {
		for _, endpoint := range p.KMSEndpoints {
			errs = append(errs, p.serveKMS(endpoint))
		}
		if p.Component == manifest.Etcd && c.WithData && !c.SubstituteEtcd {
			errs = append(errs, p.restoreSnapshot())
		}
	}
	return errors.Join(errs...)
}

func (p *Program) restoreSnapshot() (err error) {
	member := p.Member
	if member.DataDir, err = p.inRoot(member.DataDir); err == nil && member.WALDir != "" {
		member.WALDir, err = p.inRoot(member.WALDir)
	}
	if err != nil {
		return err
	}
	return restoreSnapshot(member, p.UID, p.GID)
}

// serveEtcd stands for an etcd that is not on this node, and whose image the node therefore lacks.
func serveEtcd(withData bool) error {
	urls := func(text string) []url.URL {
		parsed, _ := url.Parse(text) // it is a constant
		return []url.URL{*parsed}
	}
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync = filepath.Join(scratchDir, "etcd"), true
	config.ListenClientUrls, config.AdvertiseClientUrls = urls(SubstituteEtcd), urls(SubstituteEtcd)
	config.ListenPeerUrls, config.AdvertisePeerUrls = urls(substituteEtcdPeer), urls(substituteEtcdPeer)
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	config.QuotaBackendBytes = 1 << 36 // the real quota is not known
	if withData {
		member := etcd.LocalMember{Name: config.Name, PeerURLs: []string{substituteEtcdPeer}, DataDir: config.Dir}
		if err := restoreSnapshot(member, 0, 0); err != nil {
			return err
		}
	}
	server, err := embed.StartEtcd(config)
	if err != nil {
		return fmt.Errorf("starting an etcd in place of the external one: %w", err)
	}
	<-server.Server.ReadyNotify()
	return nil
}

// serveWebhooks stands for every webhook that a kubeconfig names. It allows whatever it is asked.
func serveWebhooks() error {
	listener, err := net.Listen("tcp", strings.TrimPrefix(SubstituteWebhook, "http://"))
	if err != nil {
		return err
	}
	allow := func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			metav1.TypeMeta
			Status map[string]bool `json:"status"`
		}
		_ = json.NewDecoder(r.Body).Decode(&review.TypeMeta) // an audit backend does not read the answer
		review.Status = map[string]bool{"allowed": true}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}
	go func() { _ = http.Serve(listener, http.HandlerFunc(allow)) }()
	return nil
}

// serveKMS listens where the program expects a KMS v2 plugin.
func (p *Program) serveKMS(endpoint string) (err error) {
	address := strings.TrimPrefix(endpoint, "unix://")
	socket := strings.TrimPrefix(address, "/")
	isFile := !strings.HasPrefix(socket, "@")
	if isFile {
		// The path in the container may be read-only, and too long for a socket once it is below the root directory.
		dir, err := os.MkdirTemp(scratchDir, "kms-")
		if err != nil {
			return err
		}
		socket = filepath.Join(dir, "socket")
	}
	listener, err := net.Listen("unix", socket)
	if err == nil && isFile {
		var target string
		if target, err = p.inRoot(address); err == nil { // Files has put an empty file there
			err = errors.Join(os.Chmod(socket, 0o666), unix.Mount(socket, target, "", unix.MS_BIND, ""))
		}
	}
	if err != nil {
		return fmt.Errorf("standing in for the KMS plugin at %s: %w", endpoint, err)
	}
	server := grpc.NewServer()
	kms.RegisterKeyManagementServiceServer(server, plainKMS{})
	go func() { _ = server.Serve(listener) }()
	return nil
}

// plainKMS encrypts nothing.
type plainKMS struct {
	kms.UnimplementedKeyManagementServiceServer
}

const kmsKeyID = "rehearsal"

func (plainKMS) Status(context.Context, *kms.StatusRequest) (*kms.StatusResponse, error) {
	return &kms.StatusResponse{Version: "v2", Healthz: "ok", KeyId: kmsKeyID}, nil
}

func (plainKMS) Encrypt(_ context.Context, r *kms.EncryptRequest) (*kms.EncryptResponse, error) {
	return &kms.EncryptResponse{Ciphertext: r.Plaintext, KeyId: kmsKeyID}, nil
}

func (plainKMS) Decrypt(_ context.Context, r *kms.DecryptRequest) (*kms.DecryptResponse, error) {
	return &kms.DecryptResponse{Plaintext: r.Ciphertext}, nil
}
