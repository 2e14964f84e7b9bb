// Package catalog says what each release of Kubernetes and etcd accepts.
//
// The facts are in data/, one file to a release, written by scripts/catalog from
// that release's binaries or, where none were at hand, from tables of changes.
// A file is read only when it is first needed.
package catalog

import (
	"embed"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"kubestep/manifest"
)

//go:embed data/*.tsv
var data embed.FS

// A record is one data file.
type record struct {
	product string
	version manifest.Version
	// past marks a release that is too old to lint against. Its file holds only the names that were removed later.
	past    bool
	release func(manifest.Component) *Release
}

// records are sorted oldest first.
var records = sync.OnceValue(func() []record {
	var all []record
	paths, _ := fs.Glob(data, "data/*.tsv") // the pattern is well formed
	for _, path := range paths {
		name, past := strings.CutPrefix(strings.TrimSuffix(strings.TrimPrefix(path, "data/"), ".tsv"), "past-")
		product, number, _ := strings.Cut(name, "-")
		version, err := manifest.ParseVersion(number)
		if err != nil {
			panic(path + ": " + err.Error()) // the files are compiled in, and the tests load them
		}
		releases := sync.OnceValue(func() map[manifest.Component]*Release { return load(path, version) })
		all = append(all, record{product, version, past, func(c manifest.Component) *Release { return releases()[c] }})
	}
	slices.SortFunc(all, func(a, b record) int { return a.version.Compare(b.version) })
	return all
})

func recordsOf(component manifest.Component) []record {
	return slices.DeleteFunc(slices.Clone(records()), func(r record) bool {
		return !component.IsControlPlane() || (r.product == "etcd") != (component == manifest.Etcd)
	})
}

// Versions lists the releases of a component that the catalog was made from, oldest first.
func Versions(component manifest.Component) []manifest.Version {
	var versions []manifest.Version
	for _, r := range recordsOf(component) {
		if !r.past {
			versions = append(versions, r.version)
		}
	}
	return versions
}

// Nearest returns the release that best describes a version, and whether it is of
// the same minor. Patches add names and do not remove them, so that is the first
// one on record that is not older, or else the minor's last. The release is nil
// only for a component that is not part of the control plane.
func Nearest(component manifest.Component, version manifest.Version) (release *Release, sameMinor bool) {
	var nearest record
	for _, r := range recordsOf(component) {
		if r.past {
			continue
		}
		if sameMinor && r.version.Series() != version.Series() {
			break
		}
		nearest, sameMinor = r, r.version.Series() == version.Series()
		if !version.IsZero() && r.version.Compare(version) >= 0 {
			break
		}
	}
	if nearest.release == nil {
		return nil, false
	}
	return nearest.release(component), sameMinor
}

// History is what the other releases say about a name.
type History struct {
	// Last is the newest release that has the name, and Gone the first one after
	// it, which lacks it. Gone is nil when the newest release of all has the name.
	Last, Gone *Release
	// Next is the first later release that has the name.
	Next *Release
}

// History looks a name up in every release of the same component. It reads the
// whole catalog, so it is for explaining a finding, not for making one.
func (r *Release) History(kind Kind, name string) History {
	var h History
	for _, record := range recordsOf(r.component) {
		other := record.release(r.component)
		switch {
		case other.Has(kind, name):
			h.Last, h.Gone = other, nil
			if h.Next == nil && other.Version.Compare(r.Version) > 0 {
				h.Next = other
			}
		case h.Last != nil && h.Gone == nil:
			h.Gone = other
		}
	}
	return h
}
