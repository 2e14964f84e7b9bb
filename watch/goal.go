package watch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

// Goal is a pod that should be running.
type Goal struct {
	Pod        string `json:"pod"`
	File       string `json:"file"`
	Containers []Want `json:"containers"`
	// Since is when the manifest was written; earlier events are ignored.
	Since time.Time `json:"since,omitzero"`
	// Stale lists the containers that existed before the manifest was written. Their health does not count.
	Stale []string `json:"stale,omitempty"`
	// StableFor is how long the pod must pass its probes without a restart.
	StableFor time.Duration `json:"hold,omitempty"`
	// TolerateRestarts allows a pod a few restarts, as when what it depends on has only just come back.
	TolerateRestarts bool `json:"patient,omitempty"`
	// ForbidsAtFirst says that the pod answers 403 until it has read its roles, which takes longer the more data there is.
	ForbidsAtFirst bool `json:"forbidsAtFirst,omitempty"`
}

// Want is one container of a Goal.
type Want struct {
	Name  string         `json:"name"`
	Image manifest.Image `json:"image"`
	// ImageID is empty when the node does not have the image.
	ImageID string `json:"imageID,omitempty"`
	// Args is how the command line must end; "" matches any argument.
	Args []string `json:"args,omitempty"`
}

// NewGoal describes a manifest's pod, given the IDs of its images on the node.
func NewGoal(file manifest.File, imageIDs map[manifest.Image]string) Goal {
	goal := Goal{Pod: file.PodID(), File: file.Path, ForbidsAtFirst: authorizesFromOutside(file)}
	for _, c := range file.Pod.Spec.Containers {
		want := Want{Name: c.Name, Image: manifest.Image(c.Image), ImageID: imageIDs[manifest.Image(c.Image)]}
		for _, word := range argv.Words(c) {
			// The kubelet also has variables of its own, for Services.
			if word.Opaque || strings.Contains(word.Text, "$(") {
				word.Text = ""
			}
			want.Args = append(want.Args, word.Text)
		}
		goal.Containers = append(goal.Containers, want)
	}
	return goal
}

// authorizesFromOutside reports whether an API server may have an authorizer that depends on stored roles or a webhook.
func authorizesFromOutside(file manifest.File) bool {
	command := argv.Resolve(file.Container())
	modes := strings.Join(command.Values("authorization-mode"), ",")
	onlyLocal := modes != "" && !strings.Contains(modes, "RBAC") && !strings.Contains(modes, "Webhook") &&
		!strings.Contains(modes, "$")
	return file.Component() == manifest.APIServer && !onlyLocal
}

// Differs returns how a container differs from the wanted one, or "" if it does not.
func (w Want) Differs(c Container) string {
	// Names can be moved from one image to another, so IDs decide where there is one.
	if w.ImageID != "" && c.ImageID != w.ImageID || w.ImageID == "" && !sameName(c.Image, w.Image) {
		if sameName(c.Image, w.Image) {
			return fmt.Sprintf("runs an earlier image than the one now called %s", w.Image)
		}
		return fmt.Sprintf("runs %s, not %s", c.Image, w.Image)
	}
	if len(c.Args) == 0 {
		return ""
	}
	tail := c.Args[max(0, len(c.Args)-len(w.Args)):]
	if !slices.EqualFunc(w.Args, tail, func(want, got string) bool { return want == "" || want == got }) {
		return "runs with other arguments than the manifest gives"
	}
	return ""
}

// sameName allows for the registry and tag that a runtime adds to a short name.
func sameName(running string, wanted manifest.Image) bool {
	running, name := "/"+running, "/"+string(wanted)
	return strings.HasSuffix(running, name) || strings.HasSuffix(running, name+":latest")
}
