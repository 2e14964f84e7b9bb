package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
	"kubestep/watch"
)

// earlyExitTime is ample time for a container to fail on a flag, a file or a port.
const earlyExitTime = 5 * time.Second

// compare works out a pod's state from what the runtime has under its name.
func (d *diagnosis) compare(p *staticPod) {
	if d.Observed.Err != "" || d.Kubelet.Misconfigured != "" || len(d.Misdetected) > 0 {
		p.State = Unknown
		return
	}
	running := slices.DeleteFunc(d.Observed.Containers(p.id), func(c watch.Container) bool { return !c.Running })
	p.serves = slices.ContainsFunc(running, func(c watch.Container) bool { return c.ProbeErr == "" })
	if p.file.Pod == nil || len(p.file.Pod.Spec.Containers) == 0 {
		p.State = Down
		if len(running) > 0 {
			p.State, p.unexpected = Different, running[0]
		}
		return
	}

	wants := watch.NewGoal(p.file, d.ImageIDs).Containers
	differs := func(c watch.Container) string {
		if i := slices.IndexFunc(wants, func(w watch.Want) bool { return w.Name == c.Name }); i >= 0 {
			return wants[i].Differs(c)
		}
		sameName := func(init corev1.Container) bool { return init.Name == c.Name }
		if slices.ContainsFunc(p.file.Pod.Spec.InitContainers, sameName) {
			return ""
		}
		return "runs the container " + c.Name + ", which the manifest lacks"
	}
	up := map[string]watch.Container{}
	for _, c := range running {
		if how := differs(c); how != "" {
			p.differs, p.unexpected = how, c
			continue
		}
		up[c.Name] = c
		if c.ProbeErr != "" {
			p.unhealthy = c
		}
	}
	for _, pod := range d.Observed.Instances(p.id) {
		for _, c := range pod.Containers {
			// The runtime also remembers the attempts of earlier manifests, whose faults may have been repaired.
			current := differs(c) == "" && (pod.Live || c.Started.After(d.Modified[p.file.Path]))
			next, restarted := up[c.Name]
			recovered := restarted && d.Now.Sub(next.Started) >= earlyExitTime
			if c.Exited && current && !recovered && !c.Started.Before(p.exited.Started) {
				p.exited = c
			}
		}
	}

	// Without a probe, a container that exits at every start looks healthy for a moment.
	next, restarted := up[p.exited.Name]
	if restarted && p.unhealthy.ID == "" && p.exited.ExitCode != 0 && !hasProbe(p.file, p.exited.Name) {
		p.unhealthy = next
	}

	allUp := !slices.ContainsFunc(wants, func(w watch.Want) bool { return up[w.Name].ID == "" })
	policy := p.file.Pod.Spec.RestartPolicy
	mayComplete := policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure
	switch {
	case p.differs != "":
		p.State = Different
	case allUp && p.unhealthy.ID == "":
		p.State = Running
	case allUp:
		p.State = Unhealthy
	case p.exited.Exited && p.exited.ExitCode == 0 && mayComplete:
		p.State = Completed
	default:
		p.State = Down
	}
}

func hasProbe(file manifest.File, container string) bool {
	return slices.ContainsFunc(file.Pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == container && (c.StartupProbe != nil || c.LivenessProbe != nil || c.ReadinessProbe != nil)
	})
}

// event returns the kubelet's latest event of the given kinds for a pod, since its manifest was written.
func (d *diagnosis) event(p *staticPod, kinds ...watch.Cause) string {
	inProse := fmt.Sprintf(`pod "%s-%s"`, p.Name, d.Name) // a failed mount has no pod= field
	for _, e := range slices.Backward(d.Observed.Events) {
		about := e.Pod != "" && e.Pod == p.id ||
			e.File != "" && e.File == p.file.Path ||
			e.Pod == "" && strings.Contains(e.Text, inProse)
		if about && slices.Contains(kinds, e.Cause) && !e.At.Before(d.Modified[p.file.Path]) {
			return "kubelet: " + logMessage(e.Text)
		}
	}
	return ""
}
