package upgrade

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// sharedFile is named by the API server and the controller manager. Either exits if it reads "stops" and its name.
func (n *simNode) sharedFile() string { return filepath.Join(n.root, "a") }

func (n *simNode) fileText(path string) string {
	return ask(n, func() string { return string(n.disk.nodeFile(path).Data) })
}

func (n *simNode) applyFile(text string) model.Request {
	return model.Request{Kind: model.KindApply, Files: map[string][]byte{n.sharedFile(): []byte(text)}}
}

func (n *simNode) editInPlace(text string) {
	n.pass(time.Second)
	n.do(func() {
		n.tracef("*** the shared file becomes %q", text)
		n.ownVersions = []string{text}
		n.disk.put(n.sharedFile(), []byte(text), simMode)
	})
}

// checkOwnVersionKept holds that what the operator wrote in place is there or beside it, until a run has proved it.
func (n *simNode) checkOwnVersionKept() {
	for _, text := range n.ownVersions {
		found := false
		for name, file := range n.disk.root.names {
			found = found || (name == "a" || strings.HasPrefix(name, "a.kubestep-")) && string(file.data) == text
		}
		inHistory := slices.ContainsFunc(n.history(), func(r *model.Record) bool {
			return r.HasStep(func(s *model.StepState) bool {
				return slices.ContainsFunc(s.Files, func(c model.FileChange) bool {
					return string(c.Before) == text || string(c.After) == text && s.Result == model.Done
				})
			})
		})
		if inHistory {
			n.ownVersions = nil
		} else if !found {
			n.failf("the operator's %q is lost", text)
		}
	}
}

// checkFilesLoaded holds of a run that is done: the pods run with the files that its step has changed.
func (n *simNode) checkFilesLoaded(step *model.StepState) {
	var paths []string
	for _, name := range step.Certificates {
		paths = append(paths, filepath.Join(n.root, name))
	}
	for _, change := range step.Files {
		if !change.InPlace {
			paths = append(paths, change.Path)
		}
	}
	for _, p := range n.kubelet.pods {
		for _, path := range paths {
			if loaded, reads := p.loaded[path]; reads && p.running() != nil && p.stopping.IsZero() && !bytes.Equal(loaded, n.disk.nodeFile(path).Data) {
				n.failf("%s still runs with the old %s", p.component, path)
			}
		}
	}
}

// addCertificates gives the node a CA and one certificate for each Kubernetes component, as if the pods had started with them.
func (n *simNode) addCertificates(lifetime time.Duration) {
	public, key, err := ed25519.GenerateKey(nil)
	n.must(err)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca"}, NotAfter: time.Now().AddDate(10, 0, 0), IsCA: true, BasicConstraintsValid: true,
	}
	issue := func(template *x509.Certificate) []byte {
		der, err := x509.CreateCertificate(rand.Reader, template, authority, public, key)
		n.must(err)
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	}
	leaf := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "leaf"}, NotAfter: time.Now().Add(lifetime)})
	kubeconfig := fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "a", "contexts": [{"name": "a", "context": {"user": "a"}}],
		"users": [{"name": "a", "user": {"client-certificate-data": %q}}]}`, base64.StdEncoding.EncodeToString(leaf))
	der, err := x509.MarshalPKCS8PrivateKey(key)
	n.must(err)
	n.do(func() {
		for name, data := range map[string][]byte{
			"pki/ca.crt": issue(authority), "pki/ca.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}),
			"pki/apiserver.crt": leaf, "controller-manager.conf": kubeconfig, "scheduler.conf": kubeconfig,
		} {
			n.disk.put(filepath.Join(n.root, name), data, 0o600).changed = time.Time{}
			for _, p := range n.kubelet.pods {
				if _, reads := p.loaded[filepath.Join(n.root, name)]; reads {
					p.loaded[filepath.Join(n.root, name)] = data
				}
			}
		}
	})
}

func (n *simNode) servedExpiry() time.Time {
	if p := n.kubelet.serving(manifest.APIServer); p != nil {
		if chain, err := cert.ParseCertsPEM(p.loaded[filepath.Join(n.root, "pki/apiserver.crt")]); err == nil {
			return chain[0].NotAfter
		}
	}
	return time.Time{}
}

// renewed lists the certificates that last for most of a year.
func (n *simNode) renewed() (names []string) {
	for _, c := range cluster.Certificates(n.root) {
		if c.ManagedByKubeadm() && time.Until(c.Expires) > 360*day {
			names = append(names, c.File)
		}
	}
	slices.Sort(names)
	return names
}

const day = 24 * time.Hour
