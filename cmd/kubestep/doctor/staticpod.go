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

// A staticPod is a pod that has a manifest, is running, or should exist.
type staticPod struct {
	Pod
	// id is as in watch.Pod.
	id string
	// file is the zero File for a pod that has no manifest.
	file manifest.File

	// differs says how the running container in unexpected differs from the manifest.
	differs    string
	unexpected watch.Container
	// unhealthy is a running container that fails its probes, or that has none and has just restarted.
	unhealthy watch.Container
	// exited is the last attempt at a container of the manifest that keeps exiting.
	exited watch.Container
	// serves is set when a healthy container runs under the pod's name, even if it differs from the manifest.
	serves bool

	finding *Finding
}

// findPods returns the control plane first, each component after those that it depends on.
func (d *diagnosis) findPods() []*staticPod {
	var pods []*staticPod
	for _, file := range d.Files {
		p := &staticPod{Pod: Pod{File: file.Name()}, file: file}
		switch {
		case file.Pod == nil && d.lintOf(file, ruleInvalid) != nil:
			p.Name = strings.TrimSuffix(file.Name(), filepath.Ext(file.Path))
			p.id = "kube-system/" + p.Name
		case file.Pod != nil && d.lintOf(file, ruleDuplicate) == nil:
			p.Name, p.id = cmp.Or(file.Pod.Name, file.Name()), file.PodID()
		default: // a stray file, or a second one for some pod
			continue
		}
		pods = append(pods, p)
	}
	for _, pod := range d.Observed.Pods {
		runs := slices.ContainsFunc(pod.Containers, func(c watch.Container) bool { return c.Running })
		if runs && !slices.ContainsFunc(pods, func(p *staticPod) bool { return p.id == pod.ID }) {
			pods = append(pods, &staticPod{Pod: Pod{Name: path.Base(pod.ID)}, id: pod.ID})
		}
	}
	for _, component := range d.expected() {
		if primary(pods, component) == nil {
			pods = append(pods, &staticPod{Pod: Pod{Name: string(component)}})
		}
	}

	for _, p := range pods {
		d.compare(p)
	}
	var controlPlane []*staticPod
	for _, component := range manifest.Components() {
		if p := primary(pods, component); p != nil {
			controlPlane = append(controlPlane, p)
		}
	}
	others := slices.DeleteFunc(pods, func(p *staticPod) bool { return slices.Contains(controlPlane, p) })
	return append(controlPlane, others...)
}

// expected returns the components that a node with these manifests should have.
func (d *diagnosis) expected() []manifest.Component {
	if !slices.ContainsFunc(d.Files, func(f manifest.File) bool { return f.Component().IsKubernetes() }) {
		return nil
	}
	expected := []manifest.Component{manifest.APIServer, manifest.ControllerManager, manifest.Scheduler}
	server, _ := manifest.Find(d.Files, manifest.APIServer)
	// kubeadm addresses stacked etcd like this. If etcd answers there without a manifest, something else runs it.
	members, _ := server.Flag("etcd-servers")
	if strings.Contains(members, "//127.0.0.1:") && d.Etcd != nil && !d.Etcd.HasQuorum() {
		expected = append(expected, manifest.Etcd)
	}
	return expected
}

func (p *staticPod) component() manifest.Component {
	return cmp.Or(p.file.Component(), manifest.Component(p.Name))
}

func (d *diagnosis) podOf(component manifest.Component) *staticPod {
	return primary(d.pods, component)
}

// primary prefers the pod named after a component to, say, a second scheduler.
func primary(pods []*staticPod, component manifest.Component) *staticPod {
	var found *staticPod
	for _, p := range pods {
		if p.component() == component && (found == nil || p.Name == string(component)) {
			found = p
		}
	}
	return found
}

func (d *diagnosis) lintOf(file manifest.File, rule lint.Rule) *lint.Finding {
	i := slices.IndexFunc(d.Lint, func(f lint.Finding) bool { return f.File == file.Name() && f.Rule == rule })
	if i >= 0 {
		return &d.Lint[i]
	}
	return nil
}

// atLineWith places a finding on the first line of the manifest that has a word outside a comment.
func (p *staticPod) atLineWith(word string, f *Finding) *Finding {
	f.File = p.File
	pattern := regexp.MustCompile(`^([^#]*[\s"'=,\[-])` + regexp.QuoteMeta(word) + `(?:[\s"'=,\]]|$)`)
	for i, line := range strings.Split(string(p.file.Data), "\n") {
		if found := pattern.FindStringSubmatch(line); found != nil {
			f.Line, f.Column, f.Source = i+1, len([]rune(found[1]))+1, strings.TrimSuffix(line, "\r")
			break
		}
	}
	return f
}

func failure(rule lint.Rule, format string, args ...any) *Finding {
	return &Finding{Finding: lint.Finding{Rule: rule, Severity: lint.Error, Message: fmt.Sprintf(format, args...)}}
}
