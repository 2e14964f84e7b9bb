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

// A container that is going to fail on a flag, a file or a port does so well within this.
const earlyDeath = 5 * time.Second

// compare works out a pod's state from what the runtime has under its name.
func (d *diagnosis) compare(s *subject) {
	if d.Observed.Err != "" || d.Kubelet.Misconfigured != "" {
		s.State = Unknown
		return
	}
	running := slices.DeleteFunc(d.Observed.Containers(s.id), func(c watch.Container) bool { return !c.Running })
	s.serves = slices.ContainsFunc(running, func(c watch.Container) bool { return c.ProbeErr == "" })
	if s.file.Pod == nil || len(s.file.Pod.Spec.Containers) == 0 {
		if s.State = Down; len(running) > 0 {
			s.State, s.stranger = Different, running[0]
		}
		return
	}

	wants := watch.NewGoal(s.file, d.ImageIDs).Containers
	differs := func(c watch.Container) string {
		if i := slices.IndexFunc(wants, func(w watch.Want) bool { return w.Name == c.Name }); i >= 0 {
			return wants[i].Differs(c)
		}
		if slices.ContainsFunc(s.file.Pod.Spec.InitContainers, func(init corev1.Container) bool { return init.Name == c.Name }) {
			return ""
		}
		return "runs the container " + c.Name + ", which the manifest lacks"
	}
	up := map[string]watch.Container{}
	for _, c := range running {
		if how := differs(c); how != "" {
			s.differs, s.stranger = how, c
		} else if up[c.Name] = c; c.ProbeErr != "" {
			s.sick = c
		}
	}
	for _, pod := range d.Observed.Incarnations(s.id) {
		for _, c := range pod.Containers {
			// The runtime also remembers the attempts of earlier manifests, whose faults may have been repaired.
			current := differs(c) == "" && (pod.Live || c.Started.After(d.Modified[s.file.Path]))
			successor, restarted := up[c.Name]
			if c.Exited && current && (!restarted || d.Now.Sub(successor.Started) < earlyDeath) && !c.Started.Before(s.exited.Started) {
				s.exited = c
			}
		}
	}

	// Without a probe, a container that exits at every start looks well for an instant.
	if successor, restarted := up[s.exited.Name]; restarted && s.sick.ID == "" && s.exited.ExitCode != 0 && !hasProbe(s.file, s.exited.Name) {
		s.sick = successor
	}

	allUp := !slices.ContainsFunc(wants, func(w watch.Want) bool { return up[w.Name].ID == "" })
	policy := s.file.Pod.Spec.RestartPolicy
	switch {
	case s.differs != "":
		s.State = Different
	case allUp && s.sick.ID == "":
		s.State = Running
	case allUp:
		s.State = Unhealthy
	case s.exited.Exited && s.exited.ExitCode == 0 && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure):
		s.State = Completed
	default:
		s.State = Down
	}
}

func hasProbe(file manifest.File, container string) bool {
	return slices.ContainsFunc(file.Pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == container && (c.StartupProbe != nil || c.LivenessProbe != nil || c.ReadinessProbe != nil)
	})
}

// event returns the kubelet's last word of some kinds on a pod, since its manifest was written.
func (d *diagnosis) event(s *subject, kinds ...watch.Cause) string {
	inProse := fmt.Sprintf(`pod "%s-%s"`, s.Name, d.Name) // a failed mount has no pod= field
	for _, e := range slices.Backward(d.Observed.Events) {
		about := e.Pod != "" && e.Pod == s.id || e.File != "" && e.File == s.file.Path || e.Pod == "" && strings.Contains(e.Text, inProse)
		if about && slices.Contains(kinds, e.Cause) && !e.At.Before(d.Modified[s.file.Path]) {
			return "kubelet: " + plain(e.Text)
		}
	}
	return ""
}
