//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strings"

	"kubestep/manifest"
)

// A definition is what a flag.Flag or pflag.Flag in memory says.
type definition struct {
	usage, defaultValue, deprecation string
}

var (
	flagName   = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)
	flagInHelp = regexp.MustCompile(`(?m)^\s+(?:-\w, )?--([a-z][a-z0-9-]*)(?: (\S+))?(?:  |$)`)
	// The sentence of a flag's help that declares it deprecated. "Deprecated" also
	// turns up in remarks about other things, so it has to open the sentence.
	deprecationInUsage = regexp.MustCompile(`(?:^|[.(]\s*)((?:DEPRECATED|Deprecated in v)\b.*)`)
)

// helpTypes maps the type names in --help to the catalog's. Other types have
// parsers of their own, which the catalog does not describe.
var helpTypes = map[string]string{
	"": "bool", "string": "string", "duration": "duration", "ip": "ip", "quantity": "quantity", "portRange": "ports",
	"int": "int", "int32": "int32", "int64": "int", "uint": "uint", "uint64": "uint", "Level": "level",
	"float": "float", "float32": "float", "strings": "list", "ints": "repeated", "int32Slice": "repeated",
	"stringArray": "repeated", "namedCertKey": "repeated", "cidrs": "repeated", "stringToString": "repeated", "pattern=N,...": "repeated",
	"mapStringString": "pairs", "mapStringBool": "pairs", "colonSeparatedMultimapStringString": "pairs",
	"version[=true]": "switch",
}

func addFlags(t *table, p *program) error {
	listed := map[string]string{}
	if p.component != manifest.Etcd { // etcd's help is written by hand and names no types
		for _, match := range flagInHelp.FindAllStringSubmatch(p.help, -1) {
			listed[match[1]] = match[2]
		}
	}
	definitions := p.flagDefinitions()
	for name := range listed {
		if _, ok := definitions[name]; !ok {
			return fmt.Errorf("--%s is in the help but was not found in memory: has pflag.Flag changed?", name)
		}
	}
	for name, d := range definitions {
		helpType, inHelp := listed[name]
		valueType, known := helpTypes[helpType]
		if !inHelp || !known {
			var err error
			if valueType, err = p.probeType(name); err != nil {
				return err
			}
		}
		if valueType != "" {
			t.add(p.component, "flag", name, valueType, d.defaultValue, d.deprecation)
		}
	}
	return nil
}

func (p *program) flagDefinitions() map[string]definition {
	// Offsets in words: flag.Flag is {Name, Usage, Value, DefValue}, and pflag.Flag is
	// {Name, Shorthand, Usage, Value, DefValue, Changed, NoOptDefVal, Deprecated, ...}.
	usageAt := 4
	if p.component == manifest.Etcd {
		usageAt = 2
	}
	definitions := map[string]definition{}
	for name, at := range p.memory.named(flagName) {
		usage, hasUsage := at.text(usageAt)
		defaultValue, hasDefault := at.text(usageAt + 4)
		if !hasUsage || !hasDefault || !at.isPointer(usageAt+2) || !at.isPointer(usageAt+3) {
			continue
		}
		d := definition{usage: usage, defaultValue: defaultValue}
		if p.component != manifest.Etcd {
			var ok bool
			if d.deprecation, ok = at.text(13); !ok || at.word(3) > 1 || at.word(10) > 1 {
				continue
			}
		}
		if match := deprecationInUsage.FindStringSubmatch(usage); d.deprecation == "" && match != nil {
			d.deprecation = match[1]
		}
		// A flag can be defined in several sets, of which one is marked deprecated.
		if other, seen := definitions[name]; !seen || len(d.usage)+len(d.deprecation) > len(other.usage)+len(other.deprecation) {
			definitions[name] = d
		}
	}
	return definitions
}

// probeType tells a flag's type from the values that it takes. It returns ""
// when the program has no such flag.
func (p *program) probeType(name string) (string, error) {
	// Both are unknown flags, so no probe starts a server. The first is named only if all
	// before it parsed; the second ends a run in which the first was taken for a value.
	const sentinel, backstop = "catalog-sentinel", "catalog-backstop"
	var failure error
	takes := func(args ...string) bool {
		output, err := p.run(append(args, "--"+sentinel, "--"+backstop)...)
		if err != nil {
			failure = err
		}
		return strings.Contains(output, "unknown flag: --"+sentinel) || strings.Contains(output, "not defined: -"+sentinel)
	}
	takesValue := func(value string) bool { return takes("--" + name + "=" + value) }

	output, err := p.run("--"+name+"=@", "--"+sentinel)
	if err != nil || strings.Contains(output, "unknown flag: --"+name+"\n") || strings.Contains(output, "not defined: -"+name+"\n") {
		return "", err
	}
	anything := takesValue("@")
	var valueType string
	switch {
	case takes("--" + name): // a flag that needs a value swallows the sentinel
		valueType = "bool"
		if anything {
			valueType = "switch"
		}
	case name == "feature-gates":
		valueType = "pairs"
	case anything && !takesValue(`a"b`): // read as CSV
		valueType = "list"
	case anything:
		valueType = "string"
	case takesValue("1s"):
		valueType = "duration"
	case takesValue("1.5"):
		valueType = "float"
	case takesValue("-1"):
		valueType = "int"
	case takesValue("1"):
		valueType = "uint"
	case takesValue("http://127.0.0.1:1"):
		valueType = "urls"
	default:
		valueType = "other"
	}
	return valueType, failure
}
