package lint

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"kubestep/manifest/catalog"
	"kubestep/manifest/internal/source"
)

const ruleSchedulerPlugin Rule = "scheduler-plugin-unknown"

// removedPlugins maps plugins that were removed before the oldest release in the catalog to their replacements.
var removedPlugins = map[string]string{
	"NodeResourcesLeastAllocated": "NodeResourcesFit with the scoringStrategy LeastAllocated",
	"NodeResourcesMostAllocated":  "NodeResourcesFit with the scoringStrategy MostAllocated",
	"RequestedToCapacityRatio":    "NodeResourcesFit with the scoringStrategy RequestedToCapacityRatio",
	"NodeLabel":                   "NodeAffinity",
	"ServiceAffinity":             "InterPodAffinity",
	"NodePreferAvoidPods":         "taints",
	"SelectorSpread":              "PodTopologySpread",
}

func (f configFile) checkScheduler() {
	kubeconfig := f.top.field("clientConnection", "kubeconfig")
	f.checkNamedFile(kubeconfig, true)
	if kubeconfig.text() == "" && !f.mayHave("master") {
		f.report(ruleConfigField, errorIf(f.target.covered), kubeconfig.at,
			"clientConnection.kubeconfig is not set, and with --config the scheduler ignores --kubeconfig").
			hint("set it; kubeadm's is /etc/kubernetes/scheduler.conf")
	}
	if !f.target.covered {
		return
	}
	for _, profile := range f.top.field("profiles").items() {
		points := source.Resolve(profile.field("plugins").node)
		if points == nil || points.Kind != yaml.MappingNode {
			continue
		}
		// Disabling a plugin that does not exist is not an error.
		for pair := range slices.Chunk(points.Content, 2) {
			for _, plugin := range placeOf(pair[1]).field("enabled").items() {
				f.checkPlugin(plugin.field("name"))
			}
		}
	}
}

func (f configFile) checkPlugin(field place) {
	name := field.text()
	if f.target.Has(catalog.SchedulerPlugins, name) {
		return
	}
	if successor, ok := removedPlugins[name]; ok {
		f.report(ruleSchedulerPlugin, Error, field.at,
			"the plugin %s was removed before kubescheduler.config.k8s.io/v1", name).
			hint("use %s", successor)
		return
	}
	a := f.absenceOf(catalog.SchedulerPlugins, name)
	// Building a scheduler with more plugins is the usual way to extend it.
	if a.last == nil && f.file.Image().Repository() != "registry.k8s.io" {
		a.severity = Warning
	}
	f.report(ruleSchedulerPlugin, a.severity, field.at, "the plugin %s %s", name, a.predicate).
		hint("delete it, unless it is built into this image").
		suggest("", name, f.target.Names(catalog.SchedulerPlugins))
}
