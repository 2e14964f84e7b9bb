package doctor

import (
	"slices"
	"strings"

	"kubestep/cluster"
	"kubestep/cmd/kubestep/status"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
)

// State says how what runs compares with what is on disk.
type State string

// The states.
const (
	Running   State = "running"   // as on disk, and passing its probes
	Unhealthy State = "unhealthy" // as on disk, but failing them
	Different State = "different" // running, but not what is on disk
	Down      State = "down"
	Completed State = "completed" // it exited 0, and is not meant to restart
	Unknown   State = "unknown"
)

// Pod is the diagnosis of one static pod.
type Pod struct {
	// Name is the pod's name or, for a file that cannot be parsed, the file's without its extension.
	Name string `json:"name"`
	// File is empty for a pod that has no manifest.
	File  string `json:"file,omitempty"`
	State State  `json:"state"`
	// Cause is the rule of the finding that explains it.
	Cause lint.Rule `json:"cause,omitempty"`
}

// Finding is a lint.Finding with its evidence and the command to run next.
type Finding struct {
	lint.Finding
	// Pod is the Name of the pod that it explains, if it explains one.
	Pod string `json:"pod,omitempty"`
	// CausedBy names what must be repaired instead.
	CausedBy manifest.Component `json:"victimOf,omitempty"`
	Evidence []string           `json:"evidence,omitempty"`
	// Next is a command for a shell.
	Next string `json:"next,omitempty"`
}

// Diagnose returns each static pod, and the findings in the order to fix them: a cause before its effects.
func Diagnose(facts Facts) ([]Pod, []Finding) {
	d := &diagnosis{Facts: facts, secrets: mask.For(facts.Files...)}
	d.checkServices()
	d.pods = d.findPods()
	pods := []Pod{}
	for _, p := range d.pods {
		p.finding = d.explain(p)
		if p.finding != nil {
			p.Cause = p.finding.Rule
			d.addFor(p, *p.finding)
		} else if p.State == Unknown {
			p.Cause = d.findings[0].Rule
		}
		pods = append(pods, p.Pod)
	}
	d.addOtherFindings()
	return pods, d.findings
}

type diagnosis struct {
	Facts
	secrets  mask.Masker
	pods     []*staticPod
	findings []Finding
}

// A cause returns nil if it does not explain the pod.
type cause func(*diagnosis, *staticPod) *Finding

// causes are tried in order: a pod's own faults before those of what it depends on, and guesses last.
var causes = map[State][]cause{
	Running:   {expiredCertificate, noLeader},
	Different: {noManifest, kubeletStopped, kubeletAwaitingSync, justChanged, notReplaced},
	Down: {
		noManifest, rejectedFlag, missingFile, portInUse, expiredCertificate, kubeletStopped, missingImage,
		kubeletRefused, dependencyDown, lintError, crashed, justChanged, notStarted,
	},
	Unhealthy: {
		rejectedFlag, missingFile, portInUse, expiredCertificate, noQuorum,
		dependencyDown, noLeader, lintError, justStarted, failingProbes,
	},
}

func (d *diagnosis) explain(p *staticPod) *Finding {
	for _, c := range slices.Concat([]cause{invalidManifest, duplicateManifest}, causes[p.State]) {
		if f := c(d, p); f != nil {
			return f
		}
	}
	return nil
}

// addFor adds a pod's finding. Lint's findings for the same line become part of its evidence.
func (d *diagnosis) addFor(p *staticPod, f Finding) {
	f.Pod, f.Component = p.Name, manifest.Component(p.Name)
	if d.podOf(p.component()) == p { // and not, say, a second scheduler
		f.Component = p.component()
	}
	d.Lint = slices.DeleteFunc(slices.Clone(d.Lint), func(l lint.Finding) bool {
		same := l.File == f.File && l.Line == f.Line && (l.Line > 0 || l.Rule == f.Rule)
		if same && l.Message != f.Message && l.Severity == lint.Error {
			f.Evidence = append(f.Evidence, strings.TrimSuffix("lint: "+l.Message+"; "+l.Hint, "; "))
		}
		return same
	})
	d.add(f)
}

func (d *diagnosis) add(f Finding) {
	const longest = 500
	var evidence []string
	f.Message = d.secrets.Text(f.Message)
	for _, line := range d.secrets.Lines(f.Evidence) {
		if letters := []rune(line); len(letters) > longest {
			line = string(letters[:longest]) + "..."
		}
		if line != "" {
			evidence = append(evidence, line)
		}
	}
	f.Evidence = evidence
	d.findings = append(d.findings, f)
}

// addOtherFindings reports errors that explain no pod's state now, such as those that stop a pod at its next restart.
func (d *diagnosis) addOtherFindings() {
	rest := d.Lint
	unused := slices.DeleteFunc(slices.Clone(d.Certificates), func(c cluster.Certificate) bool {
		return slices.ContainsFunc(d.pods, func(p *staticPod) bool {
			return p.Cause == ruleCertExpired && d.argumentFor(p, c) != ""
		})
	})
	rest = append(rest, cluster.CertificateFindings(unused, d.Now)...)
	if etcd := d.podOf(manifest.Etcd); d.Etcd != nil && (etcd == nil || etcd.Cause == "") {
		rest = append(rest, status.EtcdFindings(*d.Etcd)...)
	}
	for _, f := range rest {
		if f.Severity == lint.Error {
			d.add(Finding{Finding: f})
		}
	}

	if server := d.podOf(manifest.APIServer); d.APIErr != nil && (server == nil || server.Cause == "") {
		f := cluster.Unreachable(d.APIErr)
		f.Hint = "leaders were not checked; name working credentials with --kubeconfig"
		d.add(Finding{Finding: f})
	}
}
