//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"

	"kubestep/manifest"
)

// pastTables describes releases older than any that kubestep judges, so that a
// finding can say when a name went. The last directory holds the oldest release
// that is judged; whatever it still has is left out.
func pastTables(dirs []string, scratch string) ([]*table, error) {
	var tables []*table
	// These releases do not report their gates, but a gate that is GA in one was
	// in the help of an earlier one, and gates end up enabled.
	gates := map[string]gate{}
	for _, dir := range dirs {
		programs, err := openKubernetes(dir, scratch)
		if err != nil {
			return nil, err
		}
		t := newTable("past-kubernetes", programs[manifest.APIServer].version)
		for _, p := range kubernetesComponents {
			if err := errors.Join(addFlags(t, programs[p]), addGates(t, programs[p], gates)); err != nil {
				return nil, fmt.Errorf("%s: %w", programs[p].path, err)
			}
		}
		plugins, err := programs[manifest.APIServer].admissionPlugins()
		if err != nil {
			return nil, err
		}
		for _, name := range plugins {
			t.add(manifest.APIServer, "admission", name)
		}
		for name := range programs[manifest.APIServer].gatesInHelp() {
			gates[name] = gate{stage: "GA", enabled: true}
		}
		tables = append(tables, t)
	}
	return withoutSurvivors(tables[:len(tables)-1], tables[len(tables)-1]), nil
}

func withoutSurvivors(tables []*table, oldestJudged *table) []*table {
	survivors := map[row]int{} // how many components still have the name
	for r, components := range oldestJudged.rows {
		survivors[row{kind: r.kind, name: r.name}] += len(components)
	}
	for _, t := range tables {
		had := map[row]int{}
		for r, components := range t.rows {
			had[row{kind: r.kind, name: r.name}] += len(components)
		}
		maps.DeleteFunc(t.rows, func(r row, _ []string) bool {
			key := row{kind: r.kind, name: r.name}
			return survivors[key] >= had[key]
		})
	}
	return tables
}
