//go:build integration

package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	bolt "go.etcd.io/bbolt"
	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

var lastRenewal = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// stored wraps an object as the API server does for etcd.
func stored(object []byte, err error) string {
	return "k8s\x00" + string(must((&runtime.Unknown{Raw: must(object, err)}).Marshal()))
}

func (s *server) putKubernetes(ca authority) int64 {
	s.put("/registry/namespaces/kube-system", stored((&corev1.Namespace{}).Marshal()))
	s.put("/registry/configmaps/kube-system/kube-root-ca.crt", stored((&corev1.ConfigMap{Data: map[string]string{"ca.crt": string(ca.pem)}}).Marshal()))
	lease := coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: lastRenewal}}}
	return s.put("/registry/leases/kube-system/kube-scheduler", stored(lease.Marshal()))
}

func listing(t testing.TB, dir string) string {
	t.Helper()
	var names []string
	for _, entry := range must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func TestSnapshot(t *testing.T) {
	t.Parallel()
	s, ca, dir := startCluster(t, "3.6")[0], newCA(t), t.TempDir()
	s.putKubernetes(newCA(t)) // an earlier revision of the ConfigMap must not count
	revision := s.putKubernetes(ca)
	path := filepath.Join(dir, "etcd.db")
	writeFile(t, filepath.Join(dir, ".etcd.db.partial-123"), []byte("left by a killed run"))

	info, err := Snapshot(t.Context(), s.access, path)
	check(t, err)
	stat := must(os.Stat(path))
	want := Info{
		Path: path, Size: stat.Size(), Checksum: info.Checksum, Revision: revision, Taken: lastRenewal, Needs: v("3.6.0"),
		Members:    []Member{{ID: info.Members[0].ID, Name: "cp1", PeerURLs: s.access.Member.PeerURLs, ClientURLs: s.access.Endpoints}},
		Kubernetes: true, Authorities: authoritiesIn(ca.pem),
	}
	for _, got := range []Info{info, must(Verify(path))} {
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Member{})); diff != "" {
			t.Error(diff)
		}
	}
	if stat.Mode() != 0o600 || len(info.Authorities) != 1 {
		t.Errorf("mode %v, authorities %v", stat.Mode(), info.Authorities)
	}

	later := s.put("later", "write")
	_, err = SnapshotToNewFile(t.Context(), s.access, path)
	if !errors.Is(err, fs.ErrExist) || must(Verify(path)).Revision != revision {
		t.Errorf("SnapshotToNewFile over an existing file: %v", err)
	}
	checks := []error{nil, fs.ErrExist}
	_, err = saveSnapshot(t.Context(), s.access, path, func() (err error) {
		err, checks = checks[0], checks[1:]
		return err
	})
	if !errors.Is(err, fs.ErrExist) || must(Verify(path)).Revision != revision {
		t.Errorf("a file that appears during the download: %v", err)
	}
	if _, err := Snapshot(t.Context(), s.access, path); err != nil || must(Verify(path)).Revision != later {
		t.Errorf("Snapshot did not replace the older file: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Snapshot(ctx, s.access, filepath.Join(dir, "cancelled.db"))
	wantError(t, err, "context canceled")
	_, err = Snapshot(t.Context(), s.access, filepath.Join(dir, "absent", "etcd.db"))
	wantError(t, err, "no such file")
	if err := CheckFreeSpace(dir, math.MaxInt64/2); !errors.Is(err, ErrNoSpace) {
		t.Errorf("CheckFreeSpace: %v", err)
	}

	// The member dies in the middle of the stream.
	for i := range 24 {
		s.put(fmt.Sprint("large", i), strings.Repeat("x", 1<<20))
	}
	err = must(s.access.dialer()).download(t.Context(), s.access.Endpoints[0], writerFunc(s.kill))
	wantError(t, err, "reading from")
	_, err = Snapshot(t.Context(), s.access, path)
	wantError(t, err, "no member answers")
	if got := listing(t, dir); got != "etcd.db" || must(Verify(path)).Revision != later {
		t.Errorf("a failed snapshot must leave only the older file, but the directory holds %s", got)
	}
}

func TestCallsAreLoggedWithoutData(t *testing.T) {
	s := startCluster(t, "3.6")[0]
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))

	s.put("secret key", "secret value")
	must(Snapshot(t.Context(), s.access, filepath.Join(t.TempDir(), "db")))
	for _, method := range []string{"KV/Put", "Maintenance/Status", "/version", "Maintenance/Snapshot"} {
		if !strings.Contains(log.String(), method+" duration=") || strings.Contains(log.String(), "secret") {
			t.Fatalf("want %s and no data in the log:\n%s", method, &log)
		}
	}
}

type writerFunc func()

func (f writerFunc) Write(data []byte) (int, error) {
	f()
	return len(data), nil
}

func withChecksum(pages []byte) []byte {
	sum := sha256.Sum256(pages)
	return slices.Concat(pages, sum[:])
}

func TestVerifyRefusesBadFiles(t *testing.T) {
	t.Parallel()
	s, dir := startCluster(t, "3.5")[0], t.TempDir()
	for i := range 20 {
		s.put(fmt.Sprint(i), strings.Repeat("x", 1500))
	}
	s.do(clientv3.OpDelete("0"))
	good := must(os.ReadFile(must(Snapshot(t.Context(), s.access, filepath.Join(dir, "good"))).Path))
	pages, page := good[:len(good)-sha256.Size], os.Getpagesize()
	flipped := slices.Clone(good)
	flipped[len(good)/2] ^= 1
	check(t, must(bolt.Open(filepath.Join(dir, "bolt"), 0o600, nil)).Close())

	path := filepath.Join(dir, "bad")
	for _, test := range []struct {
		name string
		data []byte
		want string
	}{
		{"empty", nil, "it is empty"},
		{"short text", []byte("hello"), "does not start as an etcd database"},
		{"text with a checksum", withChecksum(bytes.Repeat([]byte("text"), 4096)), "does not start as an etcd database"},
		{"gzip", []byte("\x1f\x8b\x08"), "unpack it"},
		{"truncated", good[:len(good)/2], "truncated"},
		{"truncated at a checksum's length", good[:len(good)-page], "checksum does not match"},
		{"copy of the database", pages, "member/snap/db"},
		{"one bit", flipped, "checksum does not match"},
		{"another program's database", withChecksum(must(os.ReadFile(filepath.Join(dir, "bolt")))), "not etcd's"},
		{"pages missing at the source", withChecksum(pages[:3*page]), "truncated"},
		{"pages zeroed at the source", withChecksum(slices.Concat(pages[:2*page], make([]byte, len(pages)-2*page))), "damaged"},
	} {
		t.Run(test.name, func(t *testing.T) {
			writeFile(t, path, test.data)
			_, err := Verify(path)
			wantError(t, err, test.want)
		})
	}
	_, err := Verify(dir)
	wantError(t, err, "not a regular file")

	// The checksum covers only the transfer. Damage to a page in use must be found, and to a free one must not matter.
	want := must(Verify(filepath.Join(dir, "good"))).Revision
	for offset := 2 * page; offset < len(pages); offset += page {
		damaged := slices.Clone(pages)
		copy(damaged[offset+16:offset+page], bytes.Repeat([]byte{0x7f}, page))
		writeFile(t, path, withChecksum(damaged))
		if info, err := Verify(path); err == nil && info.Revision != want {
			t.Errorf("page %d: accepted with revision %d, not %d", offset/page, info.Revision, want)
		}
	}
}
