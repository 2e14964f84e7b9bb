// Package rulebook describes every rule that kubestep can report. It is the one
// source for "lint --explain", for what --skip-check may skip, and for docs/rules.md.
//
// A package that reports a rule declares it as
//
//	const ruleSomething lint.Rule = "something"
//
// and describes it in one of the files under rules/. A test holds the two together.
package rulebook

//go:generate go test -run ^TestReferenceIsCurrent$ . -update

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"kubestep/manifest/lint"
)

// Entry describes one rule.
type Entry struct {
	Name lint.Rule `json:"name"`
	// Family is the title of the group that the rule belongs to.
	Family string `json:"family"`
	// Severity is the worst that the rule reports.
	Severity    lint.Severity `json:"severity"`
	Skippable   bool          `json:"skippable"`
	Summary     string        `json:"summary"`
	Explanation string        `json:"explanation"`
}

// All lists every rule, family by family.
func All() []Entry { return slices.Clone(entries()) }

// Lookup finds a rule. The error for an unknown one suggests the nearest name.
func Lookup(rule lint.Rule) (Entry, error) {
	const typos = 3
	var names []string
	for _, entry := range entries() {
		if entry.Name == rule {
			return entry, nil
		}
		names = append(names, string(entry.Name))
	}
	if nearest := lint.Nearest(string(rule), names, typos); nearest != "" {
		return Entry{}, fmt.Errorf("there is no rule %q; did you mean %q?", rule, nearest)
	}
	return Entry{}, fmt.Errorf("there is no rule %q; \"kubestep lint --list-rules\" names them all", rule)
}

//go:embed rules/*.yaml
var ruleFiles embed.FS

var entries = sync.OnceValue(func() []Entry {
	all, err := load(ruleFiles)
	if err != nil {
		panic(err) // the files are compiled in, and the tests load them
	}
	return all
})

func load(files fs.FS) ([]Entry, error) {
	paths, err := fs.Glob(files, "rules/*.yaml")
	if err != nil {
		return nil, err
	}
	var all []Entry
	for _, path := range paths {
		family, err := loadFamily(files, path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, family...)
	}
	return all, nil
}

func loadFamily(files fs.FS, path string) ([]Entry, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	var family struct {
		Title string
		Rules []struct {
			Name        lint.Rule
			Severity    lint.Severity
			Skippable   *bool
			Summary     string
			Explanation string
		}
	}
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	if err := decoder.Decode(&family); err != nil {
		return nil, err
	}
	var all []Entry
	for _, rule := range family.Rules {
		all = append(all, Entry{
			Name:        rule.Name,
			Family:      family.Title,
			Severity:    rule.Severity,
			Skippable:   rule.Skippable == nil || *rule.Skippable,
			Summary:     rule.Summary,
			Explanation: rule.Explanation,
		})
	}
	return all, nil
}
