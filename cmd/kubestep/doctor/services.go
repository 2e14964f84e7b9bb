package doctor

import (
	"slices"
	"strings"

	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// These rules are for causes in the kubelet and the container runtime.
const (
	ruleKubeletConfig lint.Rule = "kubelet-misconfigured"
	ruleRuntimeDown   lint.Rule = "runtime-down"
	ruleKubeletDown   lint.Rule = "kubelet-down"
	ruleAwaitingSync  lint.Rule = "kubelet-awaiting-sync"
)

const runtimeComponent manifest.Component = "runtime"

// runtimeUnits maps the end of a runtime's endpoint to its systemd unit.
var runtimeUnits = map[string]string{
	"/containerd.sock": "containerd", "/crio.sock": "crio", "/cri-dockerd.sock": "cri-docker",
}

// checkServices reports faults of the kubelet and the runtime. Those that leave the pods' states unknown come first.
func (d *diagnosis) checkServices() {
	about := func(component manifest.Component, f *Finding) {
		f.Component = component
		d.add(*f)
	}
	if why := d.Kubelet.Misconfigured; why != "" {
		f := failure(ruleKubeletConfig, "this machine's kubelet does not take its pods from %s", d.Dir)
		f.Evidence = []string{why}
		f.Hint, f.Next = "repair its configuration, or name its directory with --manifests-dir", "systemctl cat kubelet"
		about(skew.Kubelet, f)
	}
	for _, f := range d.Misdetected {
		d.add(Finding{Finding: f})
	}
	if d.Observed.Err != "" {
		about(runtimeComponent, d.runtimeDown())
	}
	if d.Kubelet.Down != "" {
		about(skew.Kubelet, d.kubeletDown())
	}
	if d.Kubelet.AwaitingSync {
		f := failure(ruleAwaitingSync,
			"the kubelet has reached no API server since it started, and stops no old pod until it does")
		f.Severity, f.Hint = lint.Warning, "bring an API server back; restarting the kubelet does not help"
		f.Evidence = []string{
			`kubelet: "Waiting for node sync before watching apiserver pods", and no "Watching apiserver" since`,
		}
		about(skew.Kubelet, f)
	}
}

func (d *diagnosis) runtimeDown() *Finding {
	f := failure(ruleRuntimeDown, "the container runtime does not answer at %s", d.RuntimeEndpoint)
	f.Evidence = []string{d.Observed.Err}
	f.Hint, f.Next = "containers keep running without it, but nothing can see, start or stop them", "systemctl --failed"
	for socket, unit := range runtimeUnits {
		if strings.HasSuffix(d.RuntimeEndpoint, socket) {
			f.Next = "systemctl restart " + unit
		}
	}
	return f
}

func (d *diagnosis) kubeletDown() *Finding {
	f := failure(ruleKubeletDown, "%s", d.Kubelet.Down)
	f.Evidence = labelled("journal", lastLogLines(d.Kubelet.Log))
	f.Hint, f.Next = "pods keep running without it, but none is started, restarted or changed", "systemctl start kubelet"
	if slices.ContainsFunc(d.Kubelet.Log, fatalLine.MatchString) {
		f.Hint, f.Next = "it exits by itself, so starting it again will not help", "journalctl -u kubelet -n 50"
		if d.Observed.Err != "" {
			f.Hint, f.Next, f.CausedBy = "it cannot start without the runtime", d.runtimeDown().Next, runtimeComponent
		}
	}
	return f
}

func kubeletStopped(d *diagnosis, p *staticPod) *Finding {
	if d.Kubelet.Down == "" {
		return nil
	}
	f := failure(ruleKubeletDown, "%s %s, because the kubelet is stopped", p.Name, p.condition())
	f.CausedBy, f.Evidence, f.Next = skew.Kubelet, d.exitEvidence(p), d.kubeletDown().Next
	return f
}

func kubeletAwaitingSync(d *diagnosis, p *staticPod) *Finding {
	if !d.Kubelet.AwaitingSync {
		return nil
	}
	f := failure(ruleAwaitingSync, "%s %s, because the kubelet has not reached an API server since it started", p.Name, p.condition())
	f.CausedBy, f.Evidence = skew.Kubelet, d.exitEvidence(p)
	f.Hint = "bring an API server back; if that needs this change, stop the old container yourself"
	f.Next = command("crictl stop", p.unexpected.ID)
	return f
}

// condition completes a sentence that starts with the pod's name.
func (p *staticPod) condition() string {
	switch {
	case p.differs != "":
		return p.differs
	case p.State == Different:
		return "runs without a manifest"
	case p.State == Unhealthy && p.unhealthy.ProbeErr == "":
		return "has only just restarted"
	case p.State == Unhealthy:
		return "fails its probes"
	}
	return "is not running"
}
