package cluster

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// issueExpired writes a CA into a new directory, and returns that and a certificate of the CA's that has expired.
func issueExpired(t *testing.T) (dir string, authority *x509.Certificate, leaf []byte) {
	dir = t.TempDir()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	authority, err = cert.NewSelfSignedCACert(cert.Config{CommonName: "kubernetes"}, key)
	must(t, err)
	keyText, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	must(t, keyutil.WriteKey(filepath.Join(dir, "pki/ca.key"), keyText))
	must(t, cert.WriteCert(filepath.Join(dir, "pki/ca.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw})))

	public, _, err := ed25519.GenerateKey(nil)
	must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:  pkix.Name{CommonName: "admin", Organization: []string{"kubeadm:cluster-admins"}},
		DNSNames: []string{"api.example"}, IPAddresses: []net.IP{{10, 96, 0, 1}}, NotAfter: time.Now().Add(-time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, authority, public, key)
	must(t, err)
	return dir, authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestRenewChangesOnlyTheDates(t *testing.T) {
	dir, authority, leaf := issueExpired(t)
	const head, tail = "# mine\r\ncurrent-context: a\r\ncontexts: [{name: a, context: {user: b}}]\r\nusers:\r\n- name: b\r\n  user:\r\n    client-certificate-data: ", "\r\n"
	until := time.Now().Add(DefaultValidity).Truncate(time.Second)

	file, err := Renew(dir, "pki/apiserver.crt", slices.Concat([]byte("a comment\n"), leaf, []byte("a chain\n")), until)
	must(t, err)
	kubeconfig, err := Renew(dir, "admin.conf", []byte(head+base64.StdEncoding.EncodeToString(leaf)+tail), until)
	must(t, err)
	if !regexp.MustCompile(`(?s)^a comment\n-.*-\na chain\n$`).Match(file) || !regexp.MustCompile(`^`+regexp.QuoteMeta(head)+`\S+\r\n$`).Match(kubeconfig) {
		t.Errorf("other text has changed:\n%s\n%s", file, kubeconfig)
	}

	oldKubeconfig := []byte(head + base64.StdEncoding.EncodeToString(leaf) + tail)
	_, _, foreign := issueExpired(t)
	if !IsRenewalOf(file, leaf) || !IsRenewalOf(kubeconfig, oldKubeconfig) {
		t.Error("a renewal is not recognized")
	}
	if IsRenewalOf(leaf, file) || IsRenewalOf(file, foreign) || IsRenewalOf(append(kubeconfig, "# an edit"...), oldKubeconfig) {
		t.Error("another change is taken for a renewal")
	}

	old, _ := cert.ParseCertsPEM(leaf)
	for _, text := range [][]byte{file, embeddedCertificate(kubeconfig)} {
		renewed, err := cert.ParseCertsPEM(text)
		must(t, err)
		roots := x509.NewCertPool()
		roots.AddCert(authority)
		for _, name := range []string{"api.example", "10.96.0.1"} {
			_, err = renewed[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: name})
			must(t, err)
		}
		if got := renewed[0]; !got.NotAfter.Equal(until) || !bytes.Equal(got.RawSubject, old[0].RawSubject) ||
			!bytes.Equal(got.RawSubjectPublicKeyInfo, old[0].RawSubjectPublicKeyInfo) || got.SerialNumber.Cmp(old[0].SerialNumber) == 0 {
			t.Errorf("want the same subject and key with a new serial number until %s, got %+v", until, got)
		}
	}
}

func TestRenewSaysWhyItCannot(t *testing.T) {
	dir, _, leaf := issueExpired(t)
	_, _, foreign := issueExpired(t)
	for _, test := range []struct {
		name string
		data []byte
		want string
	}{
		{"pki/apiserver.crt", foreign, "did not issue it"},
		{"pki/apiserver.crt", []byte("text"), "no certificate"},
		{"pki/front-proxy-client.crt", leaf, "the CA is external"},
		{"pki/mine.crt", leaf, "kubeadm does not manage it"},
	} {
		if _, err := Renew(dir, test.name, test.data, time.Now()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}
