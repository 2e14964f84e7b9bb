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

// These rules are for causes in files on the node. Lint and status report the first three too.
const (
	ruleInvalid     lint.Rule = "manifest-invalid"
	ruleDuplicate   lint.Rule = "pod-duplicate"
	ruleCertExpired lint.Rule = "certs-expired"
	ruleNoManifest  lint.Rule = "manifest-missing"
)

func invalidManifest(d *diagnosis, p *staticPod) *Finding {
	if p.File == "" {
		return nil
	}
	var f *Finding
	event := d.event(p, watch.Unparsable)
	if found := d.lintOf(p.file, ruleInvalid); found != nil {
		f = &Finding{Finding: *found}
	} else if event != "" && p.State != Running { // the kubelet may have read a file that was half written
		f = failure(ruleInvalid, "the kubelet refuses this manifest")
		f.File = p.File
	} else {
		return nil
	}
	f.Evidence, f.Next = []string{event}, d.kubestep("edit", p.Name)
	if p.State == Different {
		f.Evidence = append(f.Evidence,
			"the pod from before the edit still runs, until the kubelet next lists the directory")
	}
	return f
}

func duplicateManifest(d *diagnosis, p *staticPod) *Finding {
	for _, file := range slices.Backward(d.Files) {
		duplicate := d.lintOf(file, ruleDuplicate)
		if duplicate == nil || file.PodID() != p.id {
			continue
		}
		f := &Finding{Finding: *duplicate, Next: command("mv -i", file.Path, filepath.Dir(d.Dir))}
		f.Hint = "the kubelet reads every file whose name does not start with a dot. " +
			"Moving one of the two away stops the pod for up to 20 s"
		if p.differs != "" {
			f.Evidence = []string{"compared with " + p.File + ", the pod " + p.differs}
		}
		return f
	}
	return nil
}

func noManifest(d *diagnosis, p *staticPod) *Finding {
	// Any other pod that runs without a manifest is explained by the kubelet's state.
	if p.File != "" || p.State == Different && !p.component().IsControlPlane() {
		return nil
	}
	f := failure(ruleNoManifest, "no file in %s defines %s", d.Dir, p.Name)
	f.Hint = "kubestep keeps the manifests that it has replaced, and kubeadm keeps its own under /etc/kubernetes/tmp"
	f.Next = "kubestep history"
	for _, good := range d.KnownGood {
		if good.Manifest.Pod != nil && good.Manifest.Pod.Name == p.Name {
			f.Hint, f.Next = "put back the last manifest that is known to have worked", d.kubestep("apply",
				good.Manifest.Path)
		}
	}
	return f
}

func expiredCertificate(d *diagnosis, p *staticPod) *Finding {
	var f *Finding
	for _, c := range d.Certificates {
		argument := d.argumentFor(p, c)
		if argument == "" || c.Problem != "" || !d.Now.After(c.Expires) {
			continue
		}
		if f == nil {
			f = p.atLineWith(argument, failure(ruleCertExpired, "%s uses a certificate that has expired", p.Name))
			f.Hint, f.Next = "renew it, which also restarts the pod", d.kubestep("certs", "renew")
		}
		if !c.Renewable() {
			f.Hint = c.File + " cannot be renewed on this node: replace it, then restart the pod"
			f.Next = "kubeadm certs check-expiration"
		}
		f.Evidence = append(f.Evidence, d.pathOf(c)+" expired at "+c.Expires.Format(time.RFC3339))
	}
	return f
}

func (d *diagnosis) pathOf(c cluster.Certificate) string {
	return filepath.Join(filepath.Dir(d.Dir), c.File)
}

// argumentFor returns the path by which a pod's command line names a certificate, or "".
func (d *diagnosis) argumentFor(p *staticPod, c cluster.Certificate) string {
	for _, word := range argv.Resolve(p.file.Container()).Args {
		value := word.Text[strings.Index(word.Text, "=")+1:]
		if onHost, ok := p.file.HostPath(value); ok && onHost == d.pathOf(c) {
			return value
		}
	}
	return ""
}

// lintError is for a fault that lint knows of and that no log shows in a known form.
func lintError(d *diagnosis, p *staticPod) *Finding {
	i := slices.IndexFunc(d.Lint, func(f lint.Finding) bool { return f.File == p.File && f.Severity == lint.Error })
	if i < 0 {
		return nil
	}
	evidence := append(d.exitEvidence(p), p.unhealthy.ProbeErr)
	return &Finding{Finding: d.Lint[i], Evidence: evidence, Next: d.kubestep("edit", p.Name)}
}
