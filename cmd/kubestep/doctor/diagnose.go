package doctor

import (
	"slices"

	"kubestep/cluster"
	"kubestep/cmd/kubestep/status"
	"kubestep/manifest"
	"kubestep/manifest/lint"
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
	// Name is the pod's name or, for a file that does not decode, the file's without its extension.
	Name string `json:"name"`
	// File is empty for a pod that has no manifest.
	File  string `json:"file,omitempty"`
	State State  `json:"state"`
	// Cause is the rule of the finding that explains it.
	Cause lint.Rule `json:"cause,omitempty"`
}

// Finding is a lint.Finding with its grounds and its remedy.
type Finding struct {
	lint.Finding
	// Pod is the Name of the pod that it explains, if it explains one.
	Pod string `json:"pod,omitempty"`
	// VictimOf names what must be repaired instead.
	VictimOf manifest.Component `json:"victimOf,omitempty"`
	Evidence []string           `json:"evidence,omitempty"`
	// Next is a command for a shell.
	Next string `json:"next,omitempty"`
}

// Diagnose returns each static pod, and findings in the order to deal with them: a cause before its victims.
func Diagnose(facts Facts) ([]Pod, []Finding) {
	d := &diagnosis{Facts: facts}
	d.examineServices()
	d.subjects = d.findSubjects()
	pods := []Pod{}
	for _, s := range d.subjects {
		if s.finding = d.explain(s); s.finding != nil {
			s.Cause = s.finding.Rule
			d.addFor(s, *s.finding)
		} else if s.State == Unknown {
			s.Cause = d.findings[0].Rule
		}
		pods = append(pods, s.Pod)
	}
	d.addTheRest()
	return pods, d.findings
}

type diagnosis struct {
	Facts
	subjects []*subject
	findings []Finding
}

// A cause gives nil if it does not explain the pod.
type cause func(*diagnosis, *subject) *Finding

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

func (d *diagnosis) explain(s *subject) *Finding {
	for _, c := range slices.Concat([]cause{invalidManifest, shadowed}, causes[s.State]) {
		if f := c(d, s); f != nil {
			return f
		}
	}
	return nil
}

// addFor adds a pod's finding, which takes in whatever lint says of the same line.
func (d *diagnosis) addFor(s *subject, f Finding) {
	f.Pod, f.Component = s.Name, manifest.Component(s.Name)
	if d.subjectOf(s.component()) == s { // and not, say, a second scheduler
		f.Component = s.component()
	}
	d.Lint = slices.DeleteFunc(slices.Clone(d.Lint), func(l lint.Finding) bool {
		same := l.File == f.File && l.Line == f.Line && (l.Line > 0 || l.Rule == f.Rule)
		if same && l.Message != f.Message && l.Severity == lint.Error {
			f.Evidence = append(f.Evidence, "lint: "+l.Message+hintAfter(l))
		}
		return same
	})
	d.add(f)
}

func hintAfter(f lint.Finding) string {
	if f.Hint == "" {
		return ""
	}
	return "; " + f.Hint
}

func (d *diagnosis) add(f Finding) {
	const longest = 500
	var evidence []string
	for _, line := range f.Evidence {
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

// addTheRest reports what explains no pod now, but will at its next restart or is wrong in its own right.
func (d *diagnosis) addTheRest() {
	rest := d.Lint
	unused := slices.DeleteFunc(slices.Clone(d.Certificates), func(c cluster.Certificate) bool {
		return slices.ContainsFunc(d.subjects, func(s *subject) bool { return s.Cause == ruleCertExpired && d.argumentFor(s, c) != "" })
	})
	rest = append(rest, cluster.CertificateFindings(unused, d.Now, false)...)
	if etcd := d.subjectOf(manifest.Etcd); d.Etcd != nil && (etcd == nil || etcd.Cause == "") {
		rest = append(rest, status.EtcdFindings(*d.Etcd)...)
	}
	for _, f := range rest {
		if f.Severity == lint.Error {
			d.add(Finding{Finding: f})
		}
	}

	if server := d.subjectOf(manifest.APIServer); d.APIErr != nil && (server == nil || server.Cause == "") {
		f := cluster.Unreachable(d.APIErr)
		f.Hint = "leaders were not checked; name working credentials with --kubeconfig"
		d.add(Finding{Finding: f})
	}
}
