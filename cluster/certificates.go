package cluster

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"kubestep/manifest/lint"
)

const (
	ruleCertExpiring   lint.Rule = "certs-expiring"
	ruleCertExpired    lint.Rule = "certs-expired"
	ruleCertUnreadable lint.Rule = "certs-unreadable"
)

const (
	day = 24 * time.Hour
	// Many clusters rely on upgrades, a few months apart, to renew their certificates.
	expiryMargin = 180 * day
)

// Certificate is a certificate that kubeadm keeps on a node.
type Certificate struct {
	// File is relative to the directory given to Certificates.
	File      string    `json:"file"`
	Expires   time.Time `json:"expires,omitzero"`
	Authority bool      `json:"authority,omitempty"`
	// Problem says why the file could not be read.
	Problem string `json:"problem,omitempty"`
	// CannotRenew says why Renew would fail for one of kubeadm's certificates.
	CannotRenew string `json:"-"`
}

// Certificates reads the certificates under dir, normally /etc/kubernetes: those in
// pki and pki/etcd, and those embedded in the kubeconfig files. The first to expire comes first.
func Certificates(dir string) []Certificate {
	var found []Certificate
	for _, pattern := range []string{"pki/*.crt", "pki/etcd/*.crt", "*.conf"} {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // it fails only for a malformed pattern
		for _, name := range names {
			chain, err := readChain(filepath.Join(dir, name))
			if err != nil {
				found = append(found, Certificate{File: name, Problem: err.Error()})
			} else if len(chain) > 0 {
				// kubeadm uses the first certificate of a chain.
				c := Certificate{File: name, Expires: chain[0].NotAfter, Authority: chain[0].IsCA}
				if _, _, err := issuerOf(dir, name, chain[0]); err != nil && c.ManagedByKubeadm() {
					c.CannotRenew = err.Error()
				}
				found = append(found, c)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return found
}

func readChain(path string) ([]*x509.Certificate, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(path) == ".conf" {
		if data = embeddedCertificate(data); len(data) == 0 {
			return nil, nil
		}
	}
	return cert.ParseCertsPEM(data)
}

// embeddedCertificate returns nothing for a file that is no kubeconfig, or one that only refers to a certificate. The
// kubelet's is one of those, and the kubelet rotates that certificate itself.
func embeddedCertificate(kubeconfig []byte) []byte {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.AuthInfos[current.AuthInfo] == nil {
		return nil
	}
	return config.AuthInfos[current.AuthInfo].ClientCertificateData
}

// IsRenewalOf reports whether a certificate or a kubeconfig differs from an earlier content only by a later expiry.
func IsRenewalOf(data, earlier []byte) bool {
	split := func(data []byte) (leaf *x509.Certificate, rest []byte) {
		text, embedded := data, embeddedCertificate(data)
		if embedded != nil {
			text, rest = embedded, bytes.ReplaceAll(data, base64.StdEncoding.AppendEncode(nil, embedded), nil)
		}
		chain, err := cert.ParseCertsPEM(text)
		if err != nil || chain[0].IsCA {
			return nil, nil
		}
		for _, other := range chain[1:] {
			rest = append(rest, other.Raw...)
		}
		c := chain[0]
		return c, fmt.Appendf(rest, "%x %x %x %x %v %v %v", c.RawSubjectPublicKeyInfo, c.RawSubject, c.RawIssuer,
			c.AuthorityKeyId, c.DNSNames, c.IPAddresses, c.ExtKeyUsage)
	}
	renewed, rest := split(data)
	old, oldRest := split(earlier)
	return renewed != nil && old != nil && bytes.Equal(rest, oldRest) && !renewed.NotAfter.Before(old.NotAfter)
}

// HoldsExpiredCertificate reports whether a content is a certificate or a kubeconfig that no longer works.
func HoldsExpiredCertificate(data []byte, now time.Time) bool {
	chain, err := cert.ParseCertsPEM(data)
	if err != nil {
		chain, err = cert.ParseCertsPEM(embeddedCertificate(data))
	}
	return err == nil && !chain[0].IsCA && now.After(chain[0].NotAfter)
}

// CertificateFindings returns an error for certificates that have expired and a
// warning for those with under 180 days left, grouped so that each remedy appears once.
func CertificateFindings(certificates []Certificate, now time.Time) []lint.Finding {
	type group struct {
		expired bool
		remedy  string
	}
	var findings []lint.Finding
	var order []group
	members := map[group][]Certificate{}
	for _, c := range certificates {
		g := group{expired: now.After(c.Expires), remedy: c.remedy()}
		switch {
		case c.Problem != "":
			findings = append(findings, lint.Finding{
				Rule: ruleCertUnreadable, Severity: lint.Warning, Component: "certificates",
				Message: fmt.Sprintf("the expiry of %s is not known: %s", c.File, c.Problem),
				Hint:    "run as root, or repair the file",
			})
		case c.NearExpiry(now):
			if members[g] == nil {
				order = append(order, g)
			}
			members[g] = append(members[g], c)
		}
	}
	for _, g := range order {
		first := slices.MinFunc(members[g], func(a, b Certificate) int { return a.Expires.Compare(b.Expires) }).Expires
		var files []string
		for _, c := range members[g] {
			files = append(files, c.File)
		}
		f := lint.Finding{Rule: ruleCertExpiring, Severity: lint.Warning, Component: "certificates", Hint: g.remedy}
		f.Message = fmt.Sprintf("expiring from %s, in %d days: %s",
			first.Format(time.DateOnly), first.Sub(now)/day, strings.Join(files, ", "))
		if g.expired {
			f.Rule, f.Severity = ruleCertExpired, lint.Error
			f.Message = fmt.Sprintf("expired, the first on %s: %s",
				first.Format(time.DateOnly), strings.Join(files, ", "))
		}
		findings = append(findings, f)
	}
	return findings
}

// ManagedByKubeadm reports whether "kubeadm certs renew all" covers the certificate.
func (c Certificate) ManagedByKubeadm() bool { return issuers[c.File] != "" }

// Renewable reports whether Renew can renew the certificate.
func (c Certificate) Renewable() bool {
	return c.ManagedByKubeadm() && c.Problem == "" && c.CannotRenew == ""
}

// NearExpiry reports whether the certificate has expired, or has under 180 days left.
func (c Certificate) NearExpiry(now time.Time) bool {
	return c.Problem == "" && c.Expires.Sub(now) < expiryMargin
}

// Essential reports whether the control plane stops working once the certificate has expired.
func (c Certificate) Essential() bool {
	return slices.Contains([]string{
		"controller-manager.conf", "scheduler.conf", "pki/apiserver.crt", "pki/apiserver-etcd-client.crt",
		"pki/etcd/server.crt",
	}, c.File)
}

// Expired reports whether the certificate is known to have expired.
func (c Certificate) Expired(now time.Time) bool { return c.Problem == "" && now.After(c.Expires) }

func (c Certificate) remedy() string {
	switch {
	case c.Renewable():
		return "run `kubestep certs renew`"
	case c.CannotRenew != "":
		return "they cannot be renewed here, because " + c.CannotRenew + "; have them issued again, and restart their pods"
	case c.Authority:
		return "kubeadm does not renew a certificate authority: rotate it by hand"
	}
	return "kubeadm does not renew these: replace them, or remove them if nothing uses them"
}
