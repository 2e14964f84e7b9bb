package catalog

import (
	_ "embed" // for the table
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
)

//go:embed requirements.tsv
var requirementsTable string

// A Requirement is what a feature gate needs once it is on: an API that is served, or another gate.
type Requirement struct {
	Gate, Needs string
}

// NeedsAPI reports whether Needs is a group and version.
func (r Requirement) NeedsAPI() bool { return strings.Contains(r.Needs, "/") }

// Requirements returns those that bind a component in a minor release of Kubernetes 1.
func Requirements(component manifest.Component, minor int) (all []Requirement) {
	for line := range strings.Lines(requirementsTable) {
		columns := strings.Split(strings.TrimSpace(line), "\t")
		if strings.HasPrefix(line, "#") || !component.IsKubernetes() {
			continue
		}
		first, _ := strconv.Atoi(columns[1]) // a test checks the table
		last, _ := strconv.Atoi(columns[2])
		binds := len(columns) < 5 || slices.Contains(strings.Split(columns[4], ","), string(component))
		if binds && minor >= first && (columns[2] == "" || minor <= last) {
			all = append(all, Requirement{columns[0], columns[3]})
		}
	}
	return all
}
