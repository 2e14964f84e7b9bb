package doctor

import (
	"slices"
	"strings"

	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// The causes that lie in the kubelet and the runtime.
const (
	ruleKubeletConfig lint.Rule = "kubelet-misconfigured"
	ruleRuntimeDown   lint.Rule = "runtime-down"
	ruleKubeletDown   lint.Rule = "kubelet-down"
	ruleAwaitingSync  lint.Rule = "kubelet-awaiting-sync"
)

const runtimeComponent manifest.Component = "runtime"

// runtimeUnits maps the end of a runtime's endpoint to its systemd unit.
var runtimeUnits = map[string]string{"/containerd.sock": "containerd", "/crio.sock": "crio", "/cri-dockerd.sock": "cri-docker"}

// examineServices reports first whatever leaves the pods' states unknown.
func (d *diagnosis) examineServices() {
	about := func(component manifest.Component, f Finding) {
		f.Component = component
		d.add(f)
	}
	if why := d.Kubelet.Misconfigured; why != "" {
		f := Finding{Finding: failure(ruleKubeletConfig, "this machine's kubelet does not take its pods from %s", d.Dir), Evidence: []string{why}}
		f.Hint, f.Next = "repair its configuration, or name its directory with --manifests-dir", "systemctl cat kubelet"
		about(skew.Kubelet, f)
	}
	if d.Observed.Err != "" {
		about(runtimeComponent, d.runtimeDown())
	}
	if d.Kubelet.Down != "" {
		about(skew.Kubelet, d.kubeletDown())
	}
	if d.Kubelet.AwaitingSync {
		f := Finding{Finding: failure(ruleAwaitingSync, "the kubelet has reached no API server since it started, and stops no old pod until it does")}
		f.Severity, f.Hint = lint.Warning, "bring an API server back; restarting the kubelet does not help"
		f.Evidence = []string{`kubelet: "Waiting for node sync before watching apiserver pods", and no "Watching apiserver" since`}
		about(skew.Kubelet, f)
	}
}

func (d *diagnosis) runtimeDown() Finding {
	f := Finding{Finding: failure(ruleRuntimeDown, "the container runtime does not answer at %s", d.RuntimeEndpoint), Evidence: []string{d.Observed.Err}}
	f.Hint, f.Next = "containers outlive it, but nothing can see, start or stop them", "systemctl --failed"
	for socket, unit := range runtimeUnits {
		if strings.HasSuffix(d.RuntimeEndpoint, socket) {
			f.Next = "systemctl restart " + unit
		}
	}
	return f
}

func (d *diagnosis) kubeletDown() Finding {
	f := Finding{Finding: failure(ruleKubeletDown, "%s", d.Kubelet.Down), Evidence: labelled("journal", lastWords(d.Kubelet.Log))}
	f.Hint, f.Next = "pods keep running without it, but none is started, restarted or changed", "systemctl start kubelet"
	if slices.ContainsFunc(d.Kubelet.Log, fatalLine.MatchString) {
		f.Hint, f.Next = "it exits by itself, so starting it again will not do", "journalctl -u kubelet -n 50"
		if d.Observed.Err != "" {
			f.Hint, f.Next, f.VictimOf = "it cannot start without the runtime", d.runtimeDown().Next, runtimeComponent
		}
	}
	return f
}

func kubeletStopped(d *diagnosis, s *subject) *Finding {
	if d.Kubelet.Down == "" {
		return nil
	}
	return &Finding{
		Finding:  failure(ruleKubeletDown, "%s %s, because the kubelet is stopped", s.Name, s.condition()),
		VictimOf: skew.Kubelet, Evidence: d.death(s), Next: d.kubeletDown().Next,
	}
}

func kubeletAwaitingSync(d *diagnosis, s *subject) *Finding {
	if !d.Kubelet.AwaitingSync {
		return nil
	}
	f := &Finding{Finding: failure(ruleAwaitingSync, "%s %s, because the kubelet is waiting for its first sync", s.Name, s.condition())}
	f.VictimOf, f.Evidence = skew.Kubelet, d.death(s)
	f.Hint, f.Next = "bring an API server back or, if that takes this very change, stop the old container yourself", command("crictl stop", s.stranger.ID)
	return f
}

// condition reads well after the pod's name.
func (s *subject) condition() string {
	switch {
	case s.differs != "":
		return s.differs
	case s.State == Different:
		return "runs without a manifest"
	case s.State == Unhealthy && s.sick.ProbeErr == "":
		return "has only just restarted"
	case s.State == Unhealthy:
		return "fails its probes"
	}
	return "is not running"
}
