package cluster

import (
	"crypto/x509"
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
				found = append(found, Certificate{File: name, Expires: chain[0].NotAfter, Authority: chain[0].IsCA})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return found
}

// readChain returns nothing for a kubeconfig that refers to a certificate file and embeds none. The kubelet's is one
// of those, and the kubelet rotates that certificate itself.
func readChain(path string) ([]*x509.Certificate, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(path) == ".conf" {
		config, err := clientcmd.Load(data)
		if err != nil {
			return nil, nil // some other program's configuration
		}
		current := config.Contexts[config.CurrentContext]
		if current == nil || config.AuthInfos[current.AuthInfo] == nil {
			return nil, nil
		}
		data = config.AuthInfos[current.AuthInfo].ClientCertificateData
		if len(data) == 0 {
			return nil, nil
		}
	}
	return cert.ParseCertsPEM(data)
}

// CertificateFindings returns an error for certificates that have expired and a
// warning for those with under 180 days left, grouped so that each remedy appears once.
// With renewing set it leaves out those that "kubeadm certs renew all" is about to renew.
func CertificateFindings(certificates []Certificate, now time.Time, renewing bool) []lint.Finding {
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
		case c.Expires.Sub(now) < expiryMargin && (!renewing || !c.Renewable()):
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

var renewedByKubeadm = []string{
	"admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf",
	"pki/apiserver.crt", "pki/apiserver-etcd-client.crt", "pki/apiserver-kubelet-client.crt",
	"pki/front-proxy-client.crt", "pki/etcd/server.crt", "pki/etcd/peer.crt", "pki/etcd/healthcheck-client.crt",
}

// Renewable reports whether "kubeadm certs renew all" covers the certificate.
func (c Certificate) Renewable() bool { return slices.Contains(renewedByKubeadm, c.File) }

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
		return `pass --renew-certs to "kubestep upgrade", or run "kubeadm certs renew all" and restart the control plane`
	case c.Authority:
		return "kubeadm does not renew a certificate authority: rotate it by hand"
	}
	return "kubeadm does not renew these: replace them, or remove them if nothing uses them"
}
