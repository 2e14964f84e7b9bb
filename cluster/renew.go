package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// issuers has the CA of each certificate that kubeadm manages.
var issuers = map[string]string{
	"admin.conf": "pki/ca", "super-admin.conf": "pki/ca", "controller-manager.conf": "pki/ca", "scheduler.conf": "pki/ca",
	"pki/apiserver.crt": "pki/ca", "pki/apiserver-kubelet-client.crt": "pki/ca",
	"pki/front-proxy-client.crt":    "pki/front-proxy-ca",
	"pki/apiserver-etcd-client.crt": "pki/etcd/ca", "pki/etcd/healthcheck-client.crt": "pki/etcd/ca",
	"pki/etcd/server.crt": "pki/etcd/ca", "pki/etcd/peer.crt": "pki/etcd/ca",
}

// DefaultValidity is kubeadm's default for certificateValidityPeriod.
const DefaultValidity = 365 * day

// issuerOf returns the CA that can sign a certificate again.
func issuerOf(dir, name string, old *x509.Certificate) (*x509.Certificate, crypto.Signer, error) {
	stem := issuers[name]
	if stem == "" {
		return nil, nil, errors.New("kubeadm does not manage it")
	}
	key, err := keyutil.PrivateKeyFromFile(filepath.Join(dir, stem+".key"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("the CA is external: the node has no %s.key", stem)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, nil, fmt.Errorf("%s.key cannot be read: %w", stem, cmp.Or(err, errors.ErrUnsupported))
	}
	bundle, err := cert.CertsFromFile(filepath.Join(dir, stem+".crt"))
	if err != nil {
		return nil, nil, fmt.Errorf("%s.crt cannot be read: %w", stem, err)
	}
	for _, authority := range bundle {
		public, ok := authority.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		switch {
		case !ok || !public.Equal(signer.Public()) || old.CheckSignatureFrom(authority) != nil:
		case time.Now().After(authority.NotAfter):
			return nil, nil, fmt.Errorf("%s.crt has itself expired", stem)
		default:
			return authority, signer, nil
		}
	}
	return nil, nil, fmt.Errorf("the CA of %s.key did not issue it", stem)
}

// Renew returns the content of a certificate or kubeconfig file under dir, with its certificate signed again until
// a later time. The subject, the names and the key stay, so the one file can be replaced by itself at any moment.
//
// kubeadm's own command is not used. It writes each key and certificate in place, one after the other, needs a
// binary of the cluster's minor, and reports success for an external CA without renewing anything.
func Renew(dir, name string, data []byte, until time.Time) ([]byte, error) {
	chain, isKubeconfig := data, filepath.Ext(name) == ".conf"
	if isKubeconfig {
		chain = embeddedCertificate(data)
	}
	start := bytes.Index(chain, []byte("-----BEGIN CERTIFICATE-----"))
	block, rest := pem.Decode(chain[max(0, start):])
	if start < 0 || block == nil {
		return nil, errors.New("it holds no certificate")
	}
	template, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	authority, key, err := issuerOf(dir, name, template)
	if err != nil {
		return nil, err
	}
	const clockSkew = 5 * time.Minute
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSkew), until
	template.SerialNumber, template.SignatureAlgorithm = nil, x509.UnknownSignatureAlgorithm // both are chosen afresh
	if block.Bytes, err = x509.CreateCertificate(rand.Reader, template, authority, template.PublicKey, key); err != nil {
		return nil, err
	}
	renewed := slices.Concat(chain[:start], pem.EncodeToMemory(block), rest)
	if !isKubeconfig {
		return renewed, nil
	}
	encode := func(text []byte) []byte { return base64.StdEncoding.AppendEncode(nil, text) }
	if data = bytes.ReplaceAll(data, encode(chain), encode(renewed)); !bytes.Equal(embeddedCertificate(data), renewed) {
		return nil, errors.New("its client-certificate-data is not on one line of UTF-8 text")
	}
	return data, nil
}

// ServedExpiry returns when the certificate that a server presents at a URL expires.
func ServedExpiry(ctx context.Context, server string) (time.Time, error) {
	address, err := url.Parse(server)
	if err != nil {
		return time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var expires time.Time
	// Nothing is sent or trusted: the connection only shows the certificate. etcd then asks for the client's.
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			expires = state.PeerCertificates[0].NotAfter
			return nil
		}}}
	connection, err := dialer.DialContext(ctx, "tcp", address.Host)
	if err == nil {
		_ = connection.Close()
	}
	if expires.IsZero() {
		return expires, err
	}
	return expires, nil
}
