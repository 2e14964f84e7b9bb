//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kubestep/manifest"
)

// A change is one row of a table of changes, by column name.
type change map[string]string

// derivedTables describes releases whose binaries are not at hand. The first
// version is one that is already in out; each later one is the one before it
// with that minor's rows of the tables in dir applied.
func derivedTables(dir string, versions []string, out string) ([]*table, error) {
	if len(versions) < 2 {
		return nil, errors.New("derive needs a version on record and at least one after it")
	}
	previous, err := readTable(filepath.Join(out, "kubernetes-"+versions[0]+".tsv"))
	if err != nil {
		return nil, err
	}
	var tables []*table
	for _, text := range versions[1:] {
		version, err := manifest.ParseVersion(text)
		if err != nil {
			return nil, err
		}
		if previous, err = derive(previous, version, dir); err != nil {
			return nil, fmt.Errorf("%s: %w", version, err)
		}
		tables = append(tables, previous)
	}
	return tables, nil
}

func derive(previous *table, version manifest.Version, dir string) (*table, error) {
	t := newTable("kubernetes", version)
	for r, components := range previous.rows {
		if r.kind != "gate" && r.kind != "config" && r.kind != "doubt" {
			t.rows[r] = slices.Clone(components)
		}
	}
	for file, apply := range map[string]func(change){
		"flags.tsv": func(c change) {
			t.apply(c, manifest.Component(c["component"]), "flag", strings.TrimPrefix(c["flag"], "--"), c["type"])
		},
		"admission.tsv":    func(c change) { t.apply(c, manifest.APIServer, "admission", c["plugin"]) },
		"api-versions.tsv": func(c change) { t.apply(c, manifest.APIServer, "api", c["groupVersion"]) },
		"gates.tsv":        func(c change) { t.addGate(c, previous) }, // every gate, not just the changes
	} {
		changes, err := readChanges(filepath.Join(dir, file), version)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			apply(c)
		}
	}
	// No table covers these names, so they are carried over.
	t.add(manifest.ControllerManager, "doubt", "controller:*")
	t.add(manifest.Scheduler, "doubt", "plugin:*")
	return t, t.carryConfigs(previous, version)
}

func (t *table) apply(c change, component manifest.Component, kind, name string, details ...string) {
	if c["confidence"] == "secondary" {
		t.add(component, "doubt", kind+":"+name)
	}
	if c["change"] == "added" {
		t.add(component, kind, name, details...)
		return
	}
	for r := range t.rows {
		if r.kind == kind && r.name == name {
			t.rows[r] = slices.DeleteFunc(t.rows[r], func(short string) bool { return "kube-"+short == string(component) })
		}
	}
	maps.DeleteFunc(t.rows, func(_ row, components []string) bool { return len(components) == 0 })
}

func (t *table) addGate(c change, previous *table) {
	lock := "free"
	if c["locked"] == "true" {
		lock = "locked"
	}
	_, unchanged := previous.rows[row{"gate", c["gate"], c["stage"] + "\t" + c["default"] + "\t" + lock}]
	_, wasDoubted := previous.rows[row{kind: "doubt", name: "gate:" + c["gate"]}]
	for _, component := range kubernetesComponents {
		t.add(component, "gate", c["gate"], c["stage"], c["default"], lock)
		if c["confidence"] == "secondary" && (!unchanged || wasDoubted) {
			t.add(component, "doubt", "gate:"+c["gate"])
		}
	}
}

// carryConfigs keeps each format that the release's Go modules still have, with the fields that they give it.
func (t *table) carryConfigs(previous *table, release manifest.Version) error {
	sources := newSources(release)
	for _, component := range kubernetesComponents {
		for _, file := range configFiles[component] {
			for _, version := range configVersions {
				fields, err := sources.fieldsIn(file.packages, version, file.kind)
				if err != nil {
					return err
				}
				if len(fields) > 0 {
					t.carryConfig(previous, component, file, version, fields)
				}
			}
		}
	}
	return nil
}

func (t *table) carryConfig(previous *table, component manifest.Component, file configFile, version string, fields []string) {
	var absent []string
	for _, group := range file.groups {
		name := file.flag + "=" + group + "/" + version
		if details, had := previous.details("config", name); had {
			t.add(component, "config", name, file.kind, details[1], strings.Join(fields, " "))
		} else {
			absent = append(absent, name)
		}
	}
	if len(absent) < len(file.groups) {
		return
	}
	for _, name := range absent { // the type is new, and only a binary can tell which group it is read under
		t.add(component, "doubt", "config:"+name)
	}
}

func readChanges(path string, version manifest.Version) ([]change, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	columns := strings.Split(lines[0], "\t")
	var changes []change
	for number, line := range lines[1:] {
		cells := strings.Split(line, "\t")
		if len(cells) != len(columns) {
			return nil, fmt.Errorf("%s:%d: want %d columns", path, number+2, len(columns))
		}
		c := change{}
		for i, cell := range cells {
			c[columns[i]] = cell
		}
		if c["version"] == version.Series() {
			changes = append(changes, c)
		}
	}
	return changes, nil
}
