package lint

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kubestep/manifest/catalog"
	"kubestep/manifest/internal/source"
)

const (
	ruleConfigInvalid Rule = "config-invalid"
	ruleConfigVersion Rule = "config-version"
	ruleConfigField   Rule = "config-field"
)

var configFlags = []string{
	"config", "admission-control-config-file", "audit-policy-file", "authentication-config", "authorization-config",
	"egress-selector-config-file", "encryption-provider-config", "tracing-config-file",
}

// A configFile is a file that a flag names, in a format with an apiVersion.
type configFile struct {
	*checker
	flag     flag
	onNode   string
	data     []byte
	document *source.Document
	top      place
}

func (c *checker) checkConfigs() {
	for _, name := range configFlags {
		f, onNode, data, ok := c.readInput(name)
		if !ok || f.Type == "" {
			continue
		}
		document, err := source.Parse(data)
		file := configFile{c, f, onNode, data, document, placeOf(document.Root)}
		if err != nil {
			line := errorLine(document, err)
			file.report(ruleConfigInvalid, Error, firstCharacter(line, document.Line(line)),
				"--%s cannot read this file: %s", name, plainError(err)).
				hint("correct the file's YAML")
			continue
		}
		if before := len(c.results); c.target.covered {
			file.checkFormat()
			if !slices.ContainsFunc(c.results[before:], func(r *result) bool { return r.Severity == Error }) {
				file.checkValues()
			}
		}
		switch name {
		case "config":
			file.checkScheduler()
		case "authentication-config":
			file.checkAnonymous()
		case "admission-control-config-file":
			for _, plugin := range file.top.field("plugins").items() {
				// The file of a plugin that is not enabled is never opened.
				enabled := c.arguments.lists("enable-admission-plugins", plugin.field("name").text())
				file.checkNamedFile(plugin.field("path"), enabled)
			}
		}
	}
}

// report adds a finding in the configuration file.
func (f configFile) report(rule Rule, severity Severity, at source.Position, format string, args ...any) *result {
	r := f.checker.report(rule, severity, source.Position{}, format, args...)
	r.File, r.Line, r.Column, r.Source = f.onNode, at.Line, at.Column, f.document.Line(at.Line)
	r.data, r.hideSource = f.data, f.flag.name == "encryption-provider-config"
	return r
}

// checkNamedFile checks an absolute path in a field. A relative path is beside the configuration file, and is not
// checked.
func (f configFile) checkNamedFile(field place, required bool) {
	report := func(rule Rule, severity Severity, format string, args ...any) *result {
		return f.report(rule, severity, field.at, format, args...)
	}
	if strings.HasPrefix(field.text(), "/") {
		f.checkInput(input{path: field.text(), namedBy: "this line", report: report}, required)
	}
}

// isLegacy recognises the formats from before these files had groups, which are still read.
func (f configFile) isLegacy() bool {
	switch f.flag.name {
	case "encryption-provider-config":
		return f.top.field("apiVersion").text() == "v1" && f.top.field("kind").text() == "EncryptionConfig"
	case "admission-control-config-file":
		return f.top.field("imagePolicy").node != nil || f.top.field("podNodeSelectorPluginConfig").node != nil
	}
	return false
}

func (f configFile) checkFormat() {
	apiVersion, kind := f.top.field("apiVersion"), f.top.field("kind")
	config, ok := f.target.Config(f.flag.name, apiVersion.text())
	switch {
	case f.isLegacy():
	case !ok:
		var accepted []string
		for _, name := range f.target.Names(catalog.Configs) {
			if version, ok := strings.CutPrefix(name, f.flag.name+"="); ok {
				accepted = append(accepted, version)
			}
		}
		a := f.absenceOf(catalog.Configs, f.flag.name+"="+apiVersion.text())
		f.report(ruleConfigVersion, a.severity, apiVersion.at, "the apiVersion %q %s", apiVersion.text(), a.predicate).
			hint("convert the file to %s", strings.Join(accepted, " or "))
	case kind.text() != config.Kind:
		f.report(ruleConfigVersion, Error, kind.at,
			"--%s takes the kind %s, not %q", f.flag.name, config.Kind, kind.text()).
			hint("correct the kind, or the flag's path")
	default:
		f.checkKeys(f.top.node, "", config, map[*yaml.Node]bool{})
	}
}

func (f configFile) checkKeys(node *yaml.Node, prefix string, config catalog.Config, seen map[*yaml.Node]bool) {
	known := keysUnder(prefix, config.Fields)
	node = source.Resolve(node)
	if len(known) == 0 || seen[node] {
		return
	}
	seen[node] = true
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			f.checkKeys(item, prefix, config, seen)
		}
		return
	}
	consequence := "ignores it"
	if config.Strict {
		consequence = "refuses the file"
	}
	given := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		name, at := source.Resolve(pair[0]).Value, placeOf(pair[0]).at
		switch {
		case pair[0].Tag == "!!merge":
			f.checkKeys(pair[1], prefix, config, seen)
		case given[name]:
			f.report(ruleConfigField, errorIf(config.Strict), at, "%s%s is given twice", prefix, name).
				hint("merge the two")
		case slices.Contains(known, name):
			f.checkKeys(pair[1], prefix+name+".", config, seen)
		default:
			f.report(ruleConfigField, errorIf(config.Strict), at,
				"%s has no field %s%s, so %s %s", config.Kind, prefix, name, f.title(), consequence).
				hint("delete it, or check its indentation").suggest("", name, known)
		}
		given[name] = true
	}
}

func keysUnder(prefix string, fields []string) []string {
	var keys []string
	for _, field := range fields {
		if key, ok := strings.CutPrefix(field, prefix); ok && !strings.Contains(key, ".") {
			keys = append(keys, key)
		}
	}
	return keys
}

// checkAnonymous checks that an authentication configuration admits the kubelet's probes, which are anonymous.
func (f configFile) checkAnonymous() {
	anonymous := f.top.field("anonymous")
	if node := source.Resolve(anonymous.node); node == nil || node.Kind != yaml.MappingNode {
		return
	}
	if other, ok := f.arguments.last("anonymous-auth"); ok {
		f.checker.report(ruleFlagConflict, Error, f.at(other),
			"--anonymous-auth and the field anonymous in %s exclude each other", f.onNode).
			hint("delete the flag")
		return
	}
	var enabled bool
	if field := anonymous.field("enabled"); field.node != nil && field.node.Decode(&enabled) != nil {
		return
	}
	conditions := anonymous.field("conditions").items()
	for _, p := range f.anonymousProbes() {
		path, _, _ := strings.Cut(p.HTTPGet.Path, "?")
		listed := slices.ContainsFunc(conditions, func(c place) bool { return c.field("path").text() == path })
		if !enabled || len(conditions) > 0 && !listed {
			f.report(ruleProbeRefused, p.severity(), anonymous.at,
				"anonymous requests for %s are refused, so the %s fails", path, p.name).
				hint("enable them, with %s among the conditions", path)
		}
	}
}
