// Package watch decides, from observations of a node, whether a static pod has
// gone or come back. It reads no clock and does no I/O, so that observations
// recorded on a real node can be replayed through it.
package watch

import (
	"slices"
	"time"
)

// Observation is the node's static pods at one instant.
type Observation struct {
	At   time.Time `json:"at"`
	Pods []Pod     `json:"pods,omitempty"`
	// Events are what the kubelet has logged since the previous observation.
	Events []Event `json:"events,omitempty"`
	// Err is set, and Pods empty, when the runtime did not answer.
	Err string `json:"err,omitempty"`
}

// Pod is one instance of a static pod. Any change to its spec or labels makes another, with a new UID.
type Pod struct {
	// ID is "namespace/name" as in the manifest, without the node's name.
	ID  string `json:"id"`
	UID string `json:"uid"`
	// Interim is the label that marks the pod as an interim one, if it has one.
	Interim string `json:"interim,omitempty"`
	// Live is set while its sandbox or any of its containers runs.
	Live bool `json:"live,omitempty"`
	// Terminating is set while it is not Live but the kubelet is still setting it up or tearing it down.
	Terminating bool `json:"lingering,omitempty"`
	// Containers holds every attempt that the runtime remembers, oldest first.
	Containers []Container `json:"containers,omitempty"`
}

// Container is one attempt at running a container.
type Container struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Running  bool      `json:"running,omitempty"`
	Exited   bool      `json:"exited,omitempty"`
	ExitCode int       `json:"exitCode,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Image    string    `json:"image,omitempty"`
	ImageID  string    `json:"imageID,omitempty"`
	// Args is the process's command line, if the runtime reports it.
	Args []string `json:"args,omitempty"`
	// Message is the runtime's explanation for a container that could not start.
	Message string `json:"message,omitempty"`
	LogPath string `json:"logPath,omitempty"`
	// Probed is set when the manifest's probes were run; ProbeErr is then the first failure.
	Probed   bool   `json:"probed,omitempty"`
	ProbeErr string `json:"probeErr,omitempty"`
	// ProbeStatus is the HTTP status of that failure, if it has one.
	ProbeStatus int `json:"probeStatus,omitempty"`
}

// Instances returns every instance of the static pod with an ID.
func (o Observation) Instances(id string) []Pod {
	return slices.DeleteFunc(slices.Clone(o.Pods), func(p Pod) bool { return p.ID != id })
}

// Containers returns the containers of every instance of the static pod with an ID.
func (o Observation) Containers(id string) []Container {
	var all []Container
	for _, pod := range o.Instances(id) {
		all = append(all, pod.Containers...)
	}
	return all
}

// Running returns the running container of that name in a pod.
func (o Observation) Running(id, name string) (Container, bool) {
	for _, c := range o.Containers(id) {
		if c.Running && c.Name == name {
			return c, true
		}
	}
	return Container{}, false
}
