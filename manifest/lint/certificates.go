package lint

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"time"

	"kubestep/manifest/internal/source"
)

const (
	ruleCertificateExpired Rule = "certificate-expired"
	ruleCertificateInvalid Rule = "certificate-invalid"
)

// certificateFlags pair each certificate with its key; an authority has none.
var certificateFlags = []struct {
	certificate, key string
	// essential is set if the component cannot work once the certificate has expired.
	essential bool
}{
	{"tls-cert-file", "tls-private-key-file", true},
	{"etcd-certfile", "etcd-keyfile", true},
	{"kubelet-client-certificate", "kubelet-client-key", false},
	{"proxy-client-cert-file", "proxy-client-key-file", false},
	{"cluster-signing-cert-file", "cluster-signing-key-file", false},
	{"cert-file", "key-file", true},
	{"peer-cert-file", "peer-key-file", false},
	{"client-ca-file", "", true},
	{"etcd-cafile", "", true},
	{"trusted-ca-file", "", true},
	{"peer-trusted-ca-file", "", false},
	{"requestheader-client-ca-file", "", false},
	{"kubelet-certificate-authority", "", false},
	{"oidc-ca-file", "", false},
	{"root-ca-file", "", false},
}

func (c *checker) checkCertificates() {
	for _, names := range certificateFlags {
		f, onNode, data, ok := c.readInput(names.certificate)
		if !ok {
			continue
		}
		certificates := certificatesIn(data)
		if len(certificates) == 0 {
			c.report(ruleCertificateInvalid, Error, c.atValue(f), "%s holds no PEM certificate", onNode).
				hint("correct the path, or restore the file")
			continue
		}
		if names.key != "" {
			certificates = certificates[:1] // the rest is its chain
		}
		// A CA bundle works for as long as one of its certificates is valid.
		latest := slices.MaxFunc(certificates, func(a, b *x509.Certificate) int {
			return a.NotAfter.Compare(b.NotAfter)
		})
		c.checkValidity(f, onNode, latest, names.essential)
		if keyFlag, keyOnNode, key, ok := c.readInput(names.key); ok {
			if _, err := tls.X509KeyPair(data, key); err != nil {
				c.report(ruleCertificateInvalid, Error, c.atValue(keyFlag),
					"%s is not the key of %s: %s", keyOnNode, onNode, err).
					hint("use the key that was issued with the certificate, or issue both again")
			}
		}
	}
	c.checkKubeconfigCertificate()
}

func (c *checker) checkKubeconfigCertificate() {
	f, onNode, data, ok := c.readInput("kubeconfig")
	if !ok {
		return
	}
	document, _ := source.Parse(data)
	users := placeOf(document.Root).field("users").items()
	if len(users) != 1 { // as kubeadm writes it
		return
	}
	encoded, _ := base64.StdEncoding.DecodeString(users[0].field("user", "client-certificate-data").text())
	if certificates := certificatesIn(encoded); len(certificates) > 0 {
		c.checkValidity(f, onNode, certificates[0], true)
	}
}

func (c *checker) checkValidity(f flag, onNode string, certificate *x509.Certificate, essential bool) {
	switch now := cmp.Or(c.opts.Now, time.Now()); {
	case now.After(certificate.NotAfter):
		c.report(ruleCertificateExpired, errorIf(essential), c.atValue(f),
			"the certificate in %s expired on %s", onNode, certificate.NotAfter.Format(time.DateOnly)).
			hint("renew it; `kubestep certs renew` renews all of kubeadm's but the authorities")
	case now.Before(certificate.NotBefore):
		c.report(ruleCertificateExpired, Warning, c.atValue(f),
			"the certificate in %s is not valid until %s", onNode, certificate.NotBefore.Format(time.RFC3339)).
			hint("check the node's clock")
	}
}

func certificatesIn(data []byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}
