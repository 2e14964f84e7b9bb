package lint

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

// checkEmulation finds what the binary has, but refuses because of the release that it behaves as.
func (c *checker) checkEmulation() {
	if !c.component.IsKubernetes() {
		return
	}
	acting := c.target.version.ActingAs(c.file.EmulatedVersion())
	if acting == c.target.version {
		for _, name := range manifest.EmulationFlags()[1:] {
			if f, on := c.switchedOn(name); on {
				c.report(ruleFlagConflict, Error, c.at(f), "--%s needs an --emulated-version that is older than %s",
					name, c.target.version.Series()).hint("delete the flag")
			}
		}
		return
	}
	acting.Patch = newestPatch
	emulated, covered := catalog.Nearest(c.component, acting)
	if !covered {
		return
	}
	isNewer := func(kind catalog.Kind, name string) bool {
		return c.target.Has(kind, name) && !emulated.Has(kind, name)
	}
	const hint = "set it only after `kubestep commit`, which removes --emulated-version"
	settings := c.gateSettings()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if isNewer(catalog.Gates, name) {
			c.report(ruleGateUnknown, errorIf(emulated.Certain(catalog.Gates, name)), c.atEntry(settings[name].entry),
				"the feature gate %s is newer than %s, which --emulated-version names", name, acting.Series()).hint(hint)
		}
	}
	if _, allowed := c.switchedOn("runtime-config-emulation-forward-compatible"); allowed {
		return
	}
	for _, e := range c.arguments.entries("runtime-config") {
		api, value, _ := strings.Cut(e.text, "=")
		if api = strings.TrimSpace(api); isNewer(catalog.APIs, api) && strings.TrimSpace(value) != "false" {
			c.report(ruleAPIVersionUnknown, errorIf(emulated.Certain(catalog.APIs, api)), c.atEntry(e),
				"the API %s is newer than %s, which --emulated-version names", api, acting.Series()).hint(hint)
		}
	}
}

// newestPatch makes catalog.Nearest choose the last patch that it has of a minor.
const newestPatch = 9999

func (c *checker) switchedOn(name string) (flag, bool) {
	f, given := c.arguments.last(name)
	on, _ := strconv.ParseBool(f.value)
	return f, given && on && f.Type != ""
}
