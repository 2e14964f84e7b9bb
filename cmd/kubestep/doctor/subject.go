package doctor

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/watch"
)

// A subject is a static pod that is on disk, runs, or ought to exist.
type subject struct {
	Pod
	// id is as in watch.Pod.
	id string
	// file is the zero File for a pod that has no manifest.
	file manifest.File

	// differs says how stranger, a running container, is not what the file asks for.
	differs  string
	stranger watch.Container
	// sick is a running container that fails its probes or, having none, has only just restarted.
	sick watch.Container
	// exited is the last attempt at a container that the file asks for and that does not stay up.
	exited watch.Container
	// serves is set when something healthy runs under the pod's name, whether or not it is as on disk.
	serves bool

	finding *Finding
}

// findSubjects returns the control plane first, each component after those that it depends on.
func (d *diagnosis) findSubjects() []*subject {
	var subjects []*subject
	for _, file := range d.Files {
		s := &subject{Pod: Pod{File: file.Name()}, file: file}
		switch {
		case file.Pod == nil && d.lintOf(file, ruleInvalid) != nil:
			s.Name = strings.TrimSuffix(file.Name(), filepath.Ext(file.Path))
			s.id = "kube-system/" + s.Name
		case file.Pod != nil && d.lintOf(file, ruleDuplicate) == nil:
			s.Name, s.id = cmp.Or(file.Pod.Name, file.Name()), file.PodID()
		default: // a stray file, or a second one for some pod
			continue
		}
		subjects = append(subjects, s)
	}
	for _, pod := range d.Observed.Pods {
		runs := slices.ContainsFunc(pod.Containers, func(c watch.Container) bool { return c.Running })
		if runs && !slices.ContainsFunc(subjects, func(s *subject) bool { return s.id == pod.ID }) {
			subjects = append(subjects, &subject{Pod: Pod{Name: path.Base(pod.ID)}, id: pod.ID})
		}
	}
	for _, component := range d.expected() {
		if primary(subjects, component) == nil {
			subjects = append(subjects, &subject{Pod: Pod{Name: string(component)}})
		}
	}

	for _, s := range subjects {
		d.compare(s)
	}
	var controlPlane []*subject
	for _, component := range manifest.Components() {
		if s := primary(subjects, component); s != nil {
			controlPlane = append(controlPlane, s)
		}
	}
	return append(controlPlane, slices.DeleteFunc(subjects, func(s *subject) bool { return slices.Contains(controlPlane, s) })...)
}

// expected returns the components that belong beside those on disk.
func (d *diagnosis) expected() []manifest.Component {
	if !slices.ContainsFunc(d.Files, func(f manifest.File) bool { return f.Component().IsKubernetes() }) {
		return nil
	}
	expected := []manifest.Component{manifest.APIServer, manifest.ControllerManager, manifest.Scheduler}
	server, _ := manifest.Find(d.Files, manifest.APIServer)
	// This is how kubeadm writes stacked etcd. If one answers there all the same, something else runs it.
	if members, _ := server.Flag("etcd-servers"); strings.Contains(members, "//127.0.0.1:") && d.Etcd != nil && !d.Etcd.HasQuorum() {
		expected = append(expected, manifest.Etcd)
	}
	return expected
}

func (s *subject) component() manifest.Component {
	return cmp.Or(s.file.Component(), manifest.Component(s.Name))
}

func (d *diagnosis) subjectOf(component manifest.Component) *subject {
	return primary(d.subjects, component)
}

// primary prefers the pod named after a component to, say, a second scheduler.
func primary(subjects []*subject, component manifest.Component) *subject {
	var found *subject
	for _, s := range subjects {
		if s.component() == component && (found == nil || s.Name == string(component)) {
			found = s
		}
	}
	return found
}

func (d *diagnosis) lintOf(file manifest.File, rule lint.Rule) *lint.Finding {
	if i := slices.IndexFunc(d.Lint, func(f lint.Finding) bool { return f.File == file.Name() && f.Rule == rule }); i >= 0 {
		return &d.Lint[i]
	}
	return nil
}

// lineWith places a finding on the first line of the manifest that has a word outside a comment.
func (s *subject) lineWith(word string, f lint.Finding) lint.Finding {
	f.File = s.File
	pattern := regexp.MustCompile(`^([^#]*[\s"'=,\[-])` + regexp.QuoteMeta(word) + `(?:[\s"'=,\]]|$)`)
	for i, line := range strings.Split(string(s.file.Data), "\n") {
		if found := pattern.FindStringSubmatch(line); found != nil {
			f.Line, f.Column, f.Source = i+1, len([]rune(found[1]))+1, strings.TrimSuffix(line, "\r")
			break
		}
	}
	return f
}

func failure(rule lint.Rule, format string, args ...any) lint.Finding {
	return lint.Finding{Rule: rule, Severity: lint.Error, Message: fmt.Sprintf(format, args...)}
}
