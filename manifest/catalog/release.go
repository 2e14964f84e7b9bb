package catalog

import (
	"maps"
	"slices"
	"strings"

	"kubestep/manifest"
)

// Release is what one component accepts at one version.
type Release struct {
	Version manifest.Version
	// Source says which binaries or tables the facts came from.
	Source string

	component manifest.Component
	rows      map[Kind]map[string]string // the columns after the name and the components
}

// Kind is a sort of name that a release may accept.
type Kind string

// The kinds.
const (
	Flags            Kind = "flag"       // without dashes
	Gates            Kind = "gate"       // for --feature-gates
	AdmissionPlugins Kind = "admission"  // for --enable-admission-plugins and its kin
	APIs             Kind = "api"        // "group/version", for --runtime-config
	Controllers      Kind = "controller" // for --controllers
	SchedulerPlugins Kind = "plugin"     // for the scheduler's configuration
	Configs          Kind = "config"     // "flag=apiVersion", for the file that a flag names
)

// Has reports whether the release accepts a name.
func (r *Release) Has(kind Kind, name string) bool {
	_, ok := r.rows[kind][name]
	return ok
}

// unconfirmed is the kind of row that lists, as "kind:name" or "kind:*", what no binary or upstream source confirms.
const unconfirmed Kind = "doubt"

// Certain reports whether the presence or absence of a name in this release is confirmed.
func (r *Release) Certain(kind Kind, name string) bool {
	return !r.Has(unconfirmed, string(kind)+":"+name) && !r.Has(unconfirmed, string(kind)+":*")
}

// Names lists all that the release accepts of one kind, sorted.
func (r *Release) Names(kind Kind) []string { return slices.Sorted(maps.Keys(r.rows[kind])) }

// Type says how a flag's value is parsed.
type Type string

// The types. List, Pairs and Repeated add up when a flag is repeated; for the rest the last value wins.
const (
	Bool     Type = "bool"
	Switch   Type = "switch" // needs no value, like Bool, but takes others than true and false
	String   Type = "string"
	Int      Type = "int"
	Int32    Type = "int32"
	Uint     Type = "uint"
	Level    Type = "level" // a decimal log level
	Float    Type = "float"
	Duration Type = "duration"
	IP       Type = "ip"
	Quantity Type = "quantity"
	Ports    Type = "ports" // a range such as 30000-32767
	URLs     Type = "urls"  // etcd's scheme://host:port, separated by commas
	List     Type = "list"  // one line of CSV
	Pairs    Type = "pairs" // key=value, separated by commas
	Repeated Type = "repeated"
	Other    Type = "other" // has a parser of its own
)

// Repeats reports whether every use of a flag counts, not just the last.
func (t Type) Repeats() bool { return t == List || t == Pairs || t == Repeated }

// Flag describes a command-line flag.
type Flag struct {
	Type    Type
	Default string
	// Deprecation is the binary's own notice, if it has one.
	Deprecation string
}

// Flag finds a flag by its name without dashes.
func (r *Release) Flag(name string) (Flag, bool) {
	c, ok := r.columns(Flags, name)
	return Flag{Type: Type(c[0]), Default: c[1], Deprecation: c[2]}, ok
}

// Gate describes a feature gate.
type Gate struct {
	// Stage is ALPHA, BETA, GA or DEPRECATED.
	Stage   string
	Default bool
	// Locked gates may be set only to their default.
	Locked bool
}

// Gate finds a feature gate.
func (r *Release) Gate(name string) (Gate, bool) {
	c, ok := r.columns(Gates, name)
	return Gate{Stage: c[0], Default: c[1] == "true", Locked: c[2] == "locked"}, ok
}

// Config describes one version of a configuration file.
type Config struct {
	Kind string
	// Strict is set when an unknown field stops the component.
	Strict bool
	// Fields are sorted, dotted paths in which lists do not show: "profiles.schedulerName".
	Fields []string
}

// Config finds the format of the file that a flag names.
func (r *Release) Config(flag, apiVersion string) (Config, bool) {
	c, ok := r.columns(Configs, flag+"="+apiVersion)
	return Config{Kind: c[0], Strict: c[1] == "strict", Fields: strings.Fields(c[2])}, ok
}

func (r *Release) columns(kind Kind, name string) (columns [3]string, ok bool) {
	row, ok := r.rows[kind][name]
	copy(columns[:], strings.Split(row, "\t"))
	return columns, ok
}

// load reads a file of tab-separated rows: the kind, the name, the components it
// holds for (without "kube-"), and then the fields of Flag, Gate or Config in order.
func load(path string, version manifest.Version) map[manifest.Component]*Release {
	content, err := data.ReadFile(path)
	if err != nil {
		panic(err) // the path came from the same embedded directory
	}
	text := string(content)
	_, source, _ := strings.Cut(text, "# Source: ")
	source, text, _ = strings.Cut(source, "\n")

	releases := map[manifest.Component]*Release{}
	byShortName := map[string]*Release{}
	for _, component := range manifest.Components() {
		releases[component] = &Release{
			Version: version, Source: source, component: component, rows: map[Kind]map[string]string{},
		}
		byShortName[strings.TrimPrefix(string(component), "kube-")] = releases[component]
	}
	for line := range strings.Lines(text) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		name, rest, _ := strings.Cut(rest, "\t")
		components, rest, _ := strings.Cut(rest, "\t")
		for component := range strings.SplitSeq(components, ",") {
			rows := byShortName[component].rows
			if rows[Kind(kind)] == nil {
				rows[Kind(kind)] = map[string]string{}
			}
			rows[Kind(kind)][name] = rest
		}
	}
	return releases
}
