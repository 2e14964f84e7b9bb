package doctor

import (
	"fmt"
	"time"

	"kubestep/manifest/lint"
	"kubestep/watch"
)

// These rules are for a pod that the kubelet has not finished starting or replacing.
const (
	ruleImage     lint.Rule = "image-missing"
	ruleRefused   lint.Rule = "pod-refused"
	ruleStarting  lint.Rule = "pod-starting"
	ruleStale     lint.Rule = "pod-stale"
	ruleUnhealthy lint.Rule = "pod-unhealthy"
	ruleUnderWay  lint.Rule = "run-under-way"
)

const (
	// replacementTime covers the slowest case: 30 s for the old pod to stop, and 15 s until the kubelet retries.
	replacementTime = time.Minute
	// startupTime is how long a working component may fail its probes after it starts.
	startupTime = 30 * time.Second
)

// RunUnderWay says that another kubestep holds the node.
func RunUnderWay() Finding {
	return Finding{Finding: lint.Finding{
		Rule: ruleUnderWay, Severity: lint.Info, Component: "kubestep",
		Message: "a run is under way on this node, so pods are expected to restart",
	}}
}

func missingImage(d *diagnosis, p *staticPod) *Finding {
	for _, image := range p.file.Images() {
		if d.ImageIDs[image] != "" {
			continue
		}
		f := p.atLineWith(string(image), failure(ruleImage, "the image %s is not on this node", image))
		f.Hint, f.Next = "the kubelet may still be pulling it", command("crictl pull", string(image))
		if failed := d.event(p, watch.PullFailed); failed != "" {
			f.Evidence = []string{failed}
			f.Hint = fmt.Sprintf("pull or import it; if its name is wrong, run %q", d.kubestep("edit", p.Name))
		}
		return f
	}
	return nil
}

func kubeletRefused(d *diagnosis, p *staticPod) *Finding {
	event := d.event(p, watch.MountFailed, watch.CreateFailed, watch.Rejected, watch.PullFailed)
	// A container that has run and exited was set up successfully, so the event is out of date.
	if event == "" || p.exited.Exited {
		return nil
	}
	f := failure(ruleRefused, "the kubelet cannot set up %s", p.Name)
	f.Evidence, f.Next = []string{event}, d.kubestep("edit", p.Name)
	f.File, f.Hint = p.File, "give the node what the pod asks for, or change the manifest"
	return f
}

func justChanged(d *diagnosis, p *staticPod) *Finding {
	age := d.Now.Sub(d.Modified[p.file.Path])
	if p.File == "" || age > replacementTime {
		return nil
	}
	return d.starting(p, fmt.Sprintf("%s changed %s ago", p.File, age.Round(time.Second)))
}

func justStarted(d *diagnosis, p *staticPod) *Finding {
	age := d.Now.Sub(p.unhealthy.Started)
	if age > startupTime {
		return nil
	}
	started := fmt.Sprintf("it started %s ago", max(age, 0).Round(time.Second))
	return d.starting(p, append(d.exitEvidence(p), started, p.unhealthy.ProbeErr)...)
}

func (d *diagnosis) starting(p *staticPod, evidence ...string) *Finding {
	f := failure(ruleStarting, "%s %s, but may only need more time", p.Name, p.condition())
	f.Evidence, f.Hint, f.Next = evidence, "look again in a minute", d.kubestep("doctor")
	return f
}

func notReplaced(d *diagnosis, p *staticPod) *Finding {
	f := failure(ruleStale, "%s %s", p.Name, p.condition())
	f.File, f.Next = p.File, d.kubestep("restart", p.Name)
	f.Evidence = []string{"its container has run since " + p.unexpected.Started.UTC().Format(time.RFC3339)}
	if p.File == "" {
		f.Hint = "if its manifest was removed just now, the kubelet is about to stop it"
		f.Next = command("crictl stop", p.unexpected.ID)
	}
	return f
}

func notStarted(_ *diagnosis, p *staticPod) *Finding {
	f := failure(ruleRefused, "the kubelet has not started %s, and its recent log does not say why", p.Name)
	f.File, f.Next = p.File, command("journalctl -u kubelet -n 50 --grep", p.Name)
	return f
}

func failingProbes(d *diagnosis, p *staticPod) *Finding {
	f := failure(ruleUnhealthy, "%s is running and matches its manifest, but fails its probes", p.Name)
	f.Evidence = append([]string{p.unhealthy.ProbeErr}, labelled("log", lastLogLines(d.Logs[p.unhealthy.ID]))...)
	f.Next = showLog(p.unhealthy.LogPath)
	return f
}
