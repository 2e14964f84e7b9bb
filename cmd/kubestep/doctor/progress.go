package doctor

import (
	"fmt"
	"time"

	"kubestep/manifest/lint"
	"kubestep/watch"
)

// The causes that lie in how far the kubelet has got with a pod.
const (
	ruleImage     lint.Rule = "image-missing"
	ruleRefused   lint.Rule = "pod-refused"
	ruleStarting  lint.Rule = "pod-starting"
	ruleStale     lint.Rule = "pod-stale"
	ruleUnhealthy lint.Rule = "pod-unhealthy"
	ruleUnderWay  lint.Rule = "run-under-way"
)

const (
	// replacing covers the kubelet's slowest way: 30 s for the old pod to end, and 15 s before it looks again.
	replacing = time.Minute
	// startingUp is how long a sound component may fail its probes.
	startingUp = 30 * time.Second
)

// RunUnderWay says that another kubestep holds the node.
func RunUnderWay() Finding {
	return Finding{Finding: lint.Finding{
		Rule: ruleUnderWay, Severity: lint.Info, Component: "kubestep", Message: "a run is under way on this node, so pods are expected to restart",
	}}
}

func missingImage(d *diagnosis, s *subject) *Finding {
	for _, image := range s.file.Images() {
		if d.ImageIDs[image] != "" {
			continue
		}
		f := &Finding{Finding: s.lineWith(string(image), failure(ruleImage, "the image %s is not on this node", image))}
		f.Hint, f.Next = "the kubelet may still be pulling it", command("crictl pull", string(image))
		if failed := d.event(s, watch.PullFailed); failed != "" {
			f.Evidence = []string{failed}
			f.Hint = fmt.Sprintf("pull or import it; if its name is wrong, run %q", d.kubestep("edit", s.Name))
		}
		return f
	}
	return nil
}

func kubeletRefused(d *diagnosis, s *subject) *Finding {
	complaint := d.event(s, watch.MountFailed, watch.CreateFailed, watch.Rejected, watch.PullFailed)
	// A container that got as far as running and exiting has put those troubles behind it.
	if complaint == "" || s.exited.Exited {
		return nil
	}
	f := &Finding{Finding: failure(ruleRefused, "the kubelet cannot set up %s", s.Name), Evidence: []string{complaint}, Next: d.kubestep("edit", s.Name)}
	f.File, f.Hint = s.File, "give the node what the pod asks for, or change the manifest"
	return f
}

func justChanged(d *diagnosis, s *subject) *Finding {
	age := d.Now.Sub(d.Modified[s.file.Path])
	if s.File == "" || age > replacing {
		return nil
	}
	return d.starting(s, fmt.Sprintf("%s changed %s ago", s.File, age.Round(time.Second)))
}

func justStarted(d *diagnosis, s *subject) *Finding {
	age := d.Now.Sub(s.sick.Started)
	if age > startingUp {
		return nil
	}
	return d.starting(s, append(d.death(s), fmt.Sprintf("it started %s ago", max(age, 0).Round(time.Second)), s.sick.ProbeErr)...)
}

func (d *diagnosis) starting(s *subject, evidence ...string) *Finding {
	f := &Finding{Finding: failure(ruleStarting, "%s %s, but may only need more time", s.Name, s.condition()), Evidence: evidence}
	f.Hint, f.Next = "look again in a minute", d.kubestep("doctor")
	return f
}

func notReplaced(d *diagnosis, s *subject) *Finding {
	f := &Finding{Finding: failure(ruleStale, "%s %s", s.Name, s.condition()), Next: d.kubestep("restart", s.Name)}
	f.File, f.Evidence = s.File, []string{"its container has run since " + s.stranger.Started.UTC().Format(time.RFC3339)}
	if s.File == "" {
		f.Hint, f.Next = "if its manifest was removed just now, the kubelet is about to stop it", command("crictl stop", s.stranger.ID)
	}
	return f
}

func notStarted(_ *diagnosis, s *subject) *Finding {
	f := &Finding{Finding: failure(ruleRefused, "the kubelet has not started %s, and its recent log does not say why", s.Name)}
	f.File, f.Next = s.File, command("journalctl -u kubelet -n 50 --grep", s.Name)
	return f
}

func failingProbes(d *diagnosis, s *subject) *Finding {
	return &Finding{
		Finding:  failure(ruleUnhealthy, "%s runs as on disk, but fails its probes", s.Name),
		Evidence: append([]string{s.sick.ProbeErr}, labelled("log", lastWords(d.Logs[s.sick.ID]))...),
		Next:     showLog(s.sick.LogPath),
	}
}
