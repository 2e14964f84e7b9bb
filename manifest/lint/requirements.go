package lint

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

const ruleGateRequirement Rule = "gate-requirement"

// effectiveMinor is that of the release which the component behaves as.
func (c *checker) effectiveMinor() int {
	return cmp.Or(c.file.EmulatedVersion(), c.target.version).Minor
}

// gate returns whether a feature gate is on, and whether the release has it.
func (c *checker) gate(name string) (on, known bool) {
	release := c.target.Release
	if emulated := c.file.EmulatedVersion(); !emulated.IsZero() {
		release, _ = catalog.Nearest(c.component, emulated)
	}
	gate, known := release.Gate(name)
	settings := c.gateSettings()
	all := map[string]string{"ALPHA": "AllAlpha", "BETA": "AllBeta"}[gate.Stage]
	for _, setting := range []string{name, all} {
		if s, given := settings[setting]; given && !gate.Locked {
			return s.enabled, known
		}
	}
	return gate.Default, known
}

func (c *checker) gateIsOn(name string) bool {
	on, known := c.gate(name)
	return on && known
}

// apiSelections are the keys of --runtime-config that stand for many versions.
var apiSelections = map[string]*regexp.Regexp{
	"api/all": regexp.MustCompile(``), "api/ga": regexp.MustCompile(`v\d+$`),
	"api/beta": regexp.MustCompile(`v\d+beta\d+$`), "api/alpha": regexp.MustCompile(`v\d+alpha\d+$`),
}

// servesAPI reports whether an API server may serve a group and version. Of those that matter here, only the stable
// ones are on by default.
func (c *checker) servesAPI(api string) bool {
	settings := map[string]bool{}
	for _, e := range c.arguments.entries("runtime-config") {
		key, value, _ := strings.Cut(e.text, "=")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		settings[strings.TrimPrefix(strings.Trim(key, " /"), "api/v1")] = on || err != nil
	}
	served := apiSelections["api/ga"].MatchString(api)
	for _, key := range []string{"api/all", "api/ga", "api/beta", "api/alpha", api} {
		if on, given := settings[key]; given && (key == api || apiSelections[key].MatchString(api)) {
			served = on
		}
	}
	if on, given := settings[""]; given && api == "v1" { // api/v1
		served = on
	}
	f, _ := c.arguments.last("runtime-config")
	return served || f.opaque() || c.arguments.incomplete ||
		slices.ContainsFunc(slices.Collect(maps.Keys(settings)), func(key string) bool {
			return settings[key] && strings.HasPrefix(key, api+"/") // one of its resources
		})
}

// apiServer returns a checker that has parsed the API server's flags, or nil if the directory does not show them.
func (c *checker) apiServer() *checker {
	if c.component == manifest.APIServer {
		return c
	}
	file, err := manifest.Find(c.directory, manifest.APIServer)
	if err != nil {
		return nil
	}
	server := &checker{opts: c.opts, file: file, component: manifest.APIServer}
	server.chooseTarget()
	if !server.checkCounts() || !server.parseArguments() {
		return nil
	}
	return server
}

func (c *checker) checkGateRequirements() {
	if f, _ := c.arguments.last("feature-gates"); f.opaque() || f.value == "" || c.arguments.incomplete {
		return
	}
	settings := c.gateSettings()
	for _, r := range catalog.Requirements(c.component, c.effectiveMinor()) {
		if !c.gateIsOn(r.Gate) {
			continue
		}
		at := c.container().field("command").at
		for _, name := range []string{"AllBeta", "AllAlpha", r.Gate, r.Needs} {
			if s, given := settings[name]; given {
				at = c.atEntry(s.entry)
			}
		}
		if on, known := c.gate(r.Needs); known && !on {
			c.report(ruleGateRequirement, Error, at, "in %s, the feature gate %s is on and needs %s, which is off",
				c.title(), r.Gate, r.Needs).hint("set %s=true, or %s=false", r.Needs, r.Gate)
		}
		if server := c.apiServer(); r.NeedsAPI() && server != nil && !server.servesAPI(r.Needs) {
			c.report(ruleGateRequirement, Error, at, "in %s, the feature gate %s needs the API %s, which is not served",
				c.title(), r.Gate, r.Needs).
				hint("add %s=true to the API server's --runtime-config, or turn the gate off", r.Needs)
		}
	}
}
