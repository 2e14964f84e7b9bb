package doctor

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
	"kubestep/watch"
)

// The causes that lie in files on the node. Lint and status report the first three too.
const (
	ruleInvalid     lint.Rule = "manifest-invalid"
	ruleDuplicate   lint.Rule = "pod-duplicate"
	ruleCertExpired lint.Rule = "certs-expired"
	ruleNoManifest  lint.Rule = "manifest-missing"
)

func invalidManifest(d *diagnosis, s *subject) *Finding {
	if s.File == "" {
		return nil
	}
	f := &Finding{Evidence: []string{d.event(s, watch.Unparsable)}, Next: d.kubestep("edit", s.Name)}
	if found := d.lintOf(s.file, ruleInvalid); found != nil {
		f.Finding = *found
	} else if f.Evidence[0] != "" && s.State != Running { // it may have read a file that was half written
		f.Finding = failure(ruleInvalid, "the kubelet refuses this manifest")
		f.File = s.File
	} else {
		return nil
	}
	if s.State == Different {
		f.Evidence = append(f.Evidence, "the pod from before the edit still runs, until the kubelet next lists the directory")
	}
	return f
}

func shadowed(d *diagnosis, s *subject) *Finding {
	for _, file := range slices.Backward(d.Files) {
		duplicate := d.lintOf(file, ruleDuplicate)
		if duplicate == nil || file.PodID() != s.id {
			continue
		}
		f := &Finding{Finding: *duplicate, Next: command("mv -i", file.Path, filepath.Dir(d.Dir))}
		f.Hint = "the kubelet reads every file whose name does not start with a dot. Moving one of the two away stops the pod for up to 20 s"
		if s.differs != "" {
			f.Evidence = []string{"compared with " + s.File + ", the pod " + s.differs}
		}
		return f
	}
	return nil
}

func noManifest(d *diagnosis, s *subject) *Finding {
	// Of a pod that merely lingers, the kubelet is the one to ask.
	if s.File != "" || s.State == Different && !s.component().IsControlPlane() {
		return nil
	}
	f := &Finding{Finding: failure(ruleNoManifest, "no file in %s defines %s", d.Dir, s.Name), Next: "kubestep history"}
	f.Hint = "kubestep keeps the manifests that it has replaced, and kubeadm keeps its own under /etc/kubernetes/tmp"
	return f
}

func expiredCertificate(d *diagnosis, s *subject) *Finding {
	var f *Finding
	for _, c := range d.Certificates {
		argument := d.argumentFor(s, c)
		if argument == "" || c.Problem != "" || !d.Now.After(c.Expires) {
			continue
		}
		if f == nil {
			f = &Finding{Finding: s.lineWith(argument, failure(ruleCertExpired, "%s uses a certificate that has expired", s.Name))}
			f.Hint, f.Next = "renew it, then restart the control plane's pods", "kubeadm certs renew all"
		}
		if !c.Renewable() {
			f.Hint, f.Next = "kubeadm does not renew "+c.File+": replace it, then restart the pod", "kubeadm certs check-expiration"
		}
		f.Evidence = append(f.Evidence, d.pathOf(c)+" expired at "+c.Expires.Format(time.RFC3339))
	}
	return f
}

func (d *diagnosis) pathOf(c cluster.Certificate) string {
	return filepath.Join(filepath.Dir(d.Dir), c.File)
}

// argumentFor returns the path by which a pod's command line names a certificate, or "".
func (d *diagnosis) argumentFor(s *subject, c cluster.Certificate) string {
	for _, word := range argv.Resolve(s.file.Container()).Args {
		value := word.Text[strings.Index(word.Text, "=")+1:]
		if onHost, ok := s.file.HostPath(value); ok && onHost == d.pathOf(c) {
			return value
		}
	}
	return ""
}

// lintError is for a fault that lint knows of and that no log shows in a known form.
func lintError(d *diagnosis, s *subject) *Finding {
	i := slices.IndexFunc(d.Lint, func(f lint.Finding) bool { return f.File == s.File && f.Severity == lint.Error })
	if i < 0 {
		return nil
	}
	return &Finding{Finding: d.Lint[i], Evidence: append(d.death(s), s.sick.ProbeErr), Next: d.kubestep("edit", s.Name)}
}
