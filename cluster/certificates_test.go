package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestCertificates(t *testing.T) {
	now := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	issue := func(days time.Duration, authority bool) string {
		public, private, err := ed25519.GenerateKey(nil)
		must(t, err)
		template := &x509.Certificate{NotAfter: now.Add(days * day), IsCA: authority, BasicConstraintsValid: true}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		must(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	kubeconfig := func(user string) string {
		return "{current-context: a, contexts: [{name: a, context: {user: b}}], users: [{name: b, user: {" + user + "}}]}"
	}
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "pki", "etcd"), 0o755))
	for name, text := range map[string]string{
		"pki/ca.crt":                 issue(100, true),
		"pki/apiserver.crt":          issue(179, false),
		"pki/front-proxy-client.crt": issue(181, false),
		"pki/etcd/peer.crt":          issue(-1, false),
		"pki/damaged.crt":            "text",
		"admin.conf":                 kubeconfig("client-certificate-data: " + base64.StdEncoding.EncodeToString([]byte(issue(30, false)))),
		"kubelet.conf":               kubeconfig("client-certificate: /var/lib/kubelet/pki/kubelet-client-current.pem"),
		"other.conf":                 "[section]\nkey = value\n",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}

	var got []string
	for _, f := range CertificateFindings(Certificates(dir), now)[1:] {
		got = append(got, string(f.Severity)+": "+f.Message)
	}
	if diff := cmp.Diff([]string{
		"error: expired, the first on 2025-12-31: pki/etcd/peer.crt",
		"warning: expiring from 2026-01-31, in 30 days: admin.conf, pki/apiserver.crt",
		"warning: expiring from 2026-04-11, in 100 days: pki/ca.crt",
	}, got); diff != "" {
		t.Error(diff)
	}
	// Renewal leaves the damaged file and the authority.
}
