package lint

import (
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

const (
	ruleAdmissionUnknown  Rule = "admission-plugin-unknown"
	ruleControllerUnknown Rule = "controller-unknown"
	ruleAPIGroupUnknown   Rule = "api-group-unknown"
	ruleAPIVersionUnknown Rule = "api-version-unknown"
)

func (c *checker) checkAdmissionPlugins() {
	if c.component != manifest.APIServer {
		return
	}
	for _, name := range []string{"enable-admission-plugins", "disable-admission-plugins", "admission-control"} {
		for _, e := range c.arguments.entries(name) {
			if c.target.Has(catalog.AdmissionPlugins, e.text) {
				if name == "disable-admission-plugins" && c.arguments.lists("enable-admission-plugins", e.text) {
					c.report(ruleFlagConflict, Error, c.atEntry(e),
						"the admission plugin %s is both enabled and disabled", e.text).
						hint("delete one of them")
				}
				continue
			}
			r, a := c.reportAbsent(ruleAdmissionUnknown, c.atEntry(e),
				"the admission plugin", catalog.AdmissionPlugins, e.text)
			switch {
			case e.text == "":
				r.hint("delete the extra comma")
			case a.last == nil:
			case name == "disable-admission-plugins":
				r.offerRemoval(e)
			default:
				r.hint("replace what it enforced, then delete it")
			}
		}
	}
}

func (c *checker) checkControllers() {
	if c.component != manifest.ControllerManager {
		return
	}
	for _, e := range c.arguments.entries("controllers") {
		name, disabled := strings.CutPrefix(e.text, "-")
		if e.text == "*" || c.target.Has(catalog.Controllers, name) {
			continue
		}
		r, a := c.reportAbsent(ruleControllerUnknown, c.atEntry(e), "the controller", catalog.Controllers, name)
		// Without the flag every controller would run, so its only entry stays.
		if a.last != nil && disabled && strings.Contains(e.flag.value, ",") {
			r.offerRemoval(e)
		}
	}
}

// runsController reports whether the controller manager runs a controller that is on by default, by any of its names.
func (c *checker) runsController(names ...string) bool {
	entries := c.arguments.entries("controllers")
	for _, e := range entries {
		if slices.Contains(names, strings.TrimPrefix(e.text, "-")) {
			return !strings.HasPrefix(e.text, "-")
		}
	}
	return len(entries) == 0 || c.arguments.lists("controllers", "*")
}

// apiShorthands are the keys of --runtime-config that name no group.
var apiShorthands = []string{"api/all", "api/ga", "api/beta", "api/alpha", "api/legacy", "api/v1", "v1", "v1/", "/v1"}

func (c *checker) checkAPIs() {
	if c.component != manifest.APIServer {
		return
	}
	for _, e := range c.arguments.entries("runtime-config") {
		key, value, _ := strings.Cut(e.text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		enabled, err := strconv.ParseBool(value)
		_, isSelection := apiSelections[key]
		if value != "" && err != nil || isSelection && value != "true" && value != "false" {
			c.report(ruleFlagValue, errorIf(isSelection || !strings.HasPrefix(key, "api/")), c.atEntry(e),
				"%+q is not GROUP/VERSION=true or GROUP/VERSION=false", e.text).
				hint("correct the entry")
			continue
		}
		group, rest, _ := strings.Cut(key, "/")
		version, _, _ := strings.Cut(rest, "/") // a resource may follow
		name := group + "/" + version
		if key == "" || slices.Contains(apiShorthands, key) || name == "/v1" || c.target.Has(catalog.APIs, name) {
			continue
		}
		rule := ruleAPIGroupUnknown
		sameGroup := func(known string) bool { return strings.HasPrefix(known, group+"/") }
		if slices.ContainsFunc(c.target.Names(catalog.APIs), sameGroup) {
			rule = ruleAPIVersionUnknown
		}
		r, a := c.reportAbsent(rule, c.atEntry(e), "the API", catalog.APIs, strings.TrimSuffix(name, "/"))
		switch {
		case a.last == nil:
		case value != "" && !enabled:
			r.offerRemoval(e)
		default:
			r.hint("move its clients and stored objects to a version that %s serves, then delete it",
				c.target.version.Series())
		}
	}
}
