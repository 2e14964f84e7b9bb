package lint

import (
	"slices"
	"strings"

	"kubestep/manifest/argv"
)

// RuleLimitExceeded refuses input that is too large to be checked. docs/limits.md lists the limits.
const RuleLimitExceeded Rule = "limit-exceeded"

// Several rules compare every item of a kind with every other, so their number is limited.
const (
	maxArguments  = 1000
	maxContainers = 100
	maxItems      = 1000
	// MaxInputSize is for a file that a pod names.
	MaxInputSize = 10 << 20
)

const runawayHint = "look for a runaway template, since a real pod needs far less"

// checkCounts reports whether the pod is small enough to be examined.
func (c *checker) checkCounts() bool {
	if c.file.Pod == nil {
		return true
	}
	spec := c.file.Pod.Spec
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	var variables, mounts, ports int
	for _, container := range containers {
		variables += len(container.Env)
		mounts += len(container.VolumeMounts)
		ports += len(container.Ports)
	}
	for _, count := range []struct {
		what       string
		has, limit int
	}{
		{"containers", len(containers), maxContainers}, {"volumes", len(spec.Volumes), maxItems},
		{"volume mounts", mounts, maxItems}, {"environment variables", variables, maxItems}, {"ports", ports, maxItems},
	} {
		if count.has > count.limit {
			c.report(RuleLimitExceeded, Error, c.spec().at,
				"the pod has %d %s, and the limit is %d", count.has, count.what, count.limit).hint(runawayHint)
			return false
		}
	}
	return true
}

// checkArgumentLimits reports whether the component's flags are few and short enough to be examined.
func (c *checker) checkArgumentLimits(words []argv.Word) bool {
	size := len(words)
	for _, word := range words {
		size += strings.Count(word.Text, ",")
	}
	at := c.container().field("command").at
	switch {
	case size > maxArguments:
		c.report(RuleLimitExceeded, Error, at,
			"the flags have %d items and list entries, and the limit is %d", size, maxArguments).hint(runawayHint)
	case slices.ContainsFunc(argv.Words(c.file.Container()), func(word argv.Word) bool { return word.TooLong }):
		c.report(RuleLimitExceeded, Error, at,
			"variables expand an argument beyond the limit of %d KiB", argv.MaxExpansion>>10).hint(runawayHint)
	default:
		return true
	}
	return false
}
