package lint

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest/catalog"
)

const (
	ruleGateUnknown    Rule = "gate-unknown"
	ruleGateRemoved    Rule = "gate-removed"
	ruleGateLocked     Rule = "gate-locked"
	ruleGateDeprecated Rule = "gate-deprecated"
)

type gateSetting struct {
	entry
	name    string
	enabled bool
	valid   bool
}

func (c *checker) gateEntries() []gateSetting {
	var settings []gateSetting
	for _, e := range c.arguments.entries("feature-gates") {
		name, value, _ := strings.Cut(e.text, "=")
		enabled, err := strconv.ParseBool(strings.TrimSpace(value))
		if strings.TrimSpace(e.text) != "" {
			settings = append(settings, gateSetting{
				e, strings.TrimPrefix(strings.TrimSpace(name), "kube:"), enabled, err == nil,
			})
		}
	}
	return settings
}

// gateSettings returns the setting that counts for each gate, which is the last.
func (c *checker) gateSettings() map[string]gateSetting {
	settings := map[string]gateSetting{}
	for _, s := range c.gateEntries() {
		if s.valid {
			settings[s.name] = s
		}
	}
	return settings
}

func (c *checker) checkGates() {
	if !c.target.Has(catalog.Flags, "feature-gates") {
		return
	}
	settings, conflicting := c.gateSettings(), map[string]bool{}
	for _, s := range c.gateEntries() {
		if !s.valid {
			c.report(ruleFlagValue, Error, c.atEntry(s.entry), "%+q is not NAME=true or NAME=false", s.text).
				hint("correct the entry")
		} else if last := settings[s.name]; last.enabled != s.enabled {
			conflicting[s.name] = true
			c.report(ruleFlagDuplicate, Warning, c.atEntry(last.entry),
				"this overrides %s on line %d", s.text, c.atEntry(s.entry).Line).
				hint("keep the one you mean: only the last counts")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if c.target.Has(catalog.Gates, name) {
			c.checkGateState(settings[name])
		} else {
			c.reportAbsentGate(settings[name], conflicting[name])
		}
	}
}

func (c *checker) reportAbsentGate(s gateSetting, conflicting bool) {
	r, a := c.reportAbsent(ruleGateUnknown, c.atEntry(s.entry), "the feature gate", catalog.Gates, s.name)
	if a.last == nil {
		return
	}
	r.Rule = ruleGateRemoved
	// If the catalog skips releases, a gate that was not yet locked may have ended up either on or off.
	switch old, _ := a.last.Gate(s.name); {
	case old.Default != s.enabled || !old.Locked && !a.noGap:
		r.hint("it can no longer be set to %t: make sure that nothing relies on that, then delete it", s.enabled)
	case !conflicting:
		r.offerRemoval(s.entry)
	}
}

func (c *checker) checkGateState(s gateSetting) {
	release := c.target.Release
	if emulated := c.file.EmulatedVersion(); !emulated.IsZero() {
		release, _ = catalog.Nearest(c.component, emulated) // a gate keeps the lock that it had then
	}
	switch gate, _ := release.Gate(s.name); {
	case gate.Locked && gate.Default != s.enabled:
		c.report(ruleGateLocked, errorIf(release.Certain(catalog.Gates, s.name)), c.atEntry(s.entry),
			"the feature gate %s is locked to %t in %s", s.name, gate.Default, release.Version.Series()).
			hint("make sure that nothing relies on %s=%t, then delete it", s.name, s.enabled)
	case gate.Locked:
		c.report(ruleGateDeprecated, Info, c.atEntry(s.entry),
			"the feature gate %s is always %t in %s, and a later release will refuse it",
			s.name, gate.Default, release.Version.Series()).
			hint("delete it")
	case gate.Stage == "DEPRECATED":
		c.report(ruleGateDeprecated, Warning, c.atEntry(s.entry),
			"the feature gate %s is deprecated in %s", s.name, release.Version.Series()).
			hint("plan to do without it: a later release will refuse it")
	}
}
