package model

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"kubestep/manifest"
)

// StandInFile is the name, in the manifests directory, of the link to the stand-in's manifest.
const StandInFile = "kubestep-stand-in.yaml"

// Parse is manifest.Parse that takes nil for a file that does not exist.
func Parse(path string, data []byte) manifest.File {
	if data == nil {
		return manifest.File{Path: path, Err: fs.ErrNotExist}
	}
	return manifest.Parse(path, data)
}

// SameContent reports whether two files have the same bytes, or are both absent.
func SameContent(a, b manifest.File) bool {
	return (a.Data == nil) == (b.Data == nil) && bytes.Equal(a.Data, b.Data)
}

// Manifests are a node's static pod files in the kubelet's order, without interim labels or the stand-in.
type Manifests []manifest.File

// ReadManifests reads a directory. It also returns the names of the files that carry an interim label.
func ReadManifests(dir string) (all Manifests, interim []string, err error) {
	files, err := manifest.ReadDir(dir)
	for _, file := range files {
		if file.Name() == StandInFile {
			continue
		}
		plain, label := WithoutInterimLabel(file)
		all = append(all, plain)
		if label != "" {
			interim = append(interim, file.Name())
		}
	}
	return all, interim, err
}

// Named returns the file of a name, or one with no Data if there is none.
func (m Manifests) Named(name string) (manifest.File, bool) {
	if i := slices.IndexFunc(m, func(f manifest.File) bool { return f.Name() == name }); i >= 0 {
		return m[i], true
	}
	return manifest.File{}, false
}

// With returns the manifests after a file has been written, or removed if it does not exist.
func (m Manifests) With(file manifest.File) Manifests {
	m = slices.DeleteFunc(slices.Clone(m), func(f manifest.File) bool { return f.Name() == file.Name() })
	if !errors.Is(file.Err, fs.ErrNotExist) {
		m = append(m, file)
	}
	slices.SortFunc(m, func(a, b manifest.File) int { return strings.Compare(a.Name(), b.Name()) })
	return m
}

// HasControlPlane is false on a worker. A manifest that does not parse counts by its name.
func (m Manifests) HasControlPlane() bool {
	return slices.ContainsFunc(manifest.Components(), func(c manifest.Component) bool {
		_, err := m.Locate(c)
		return err == nil
	})
}

// Component returns the manifest of a control-plane component, if there clearly is one.
func (m Manifests) Component(c manifest.Component) (manifest.File, bool) {
	file, err := manifest.Find(m, c)
	return file, err == nil
}

// Locate returns the manifest that an operator means by a component's, a pod's or a file's name.
// The file's name is all that a broken manifest has.
func (m Manifests) Locate(name manifest.Component) (manifest.File, error) {
	file, err := manifest.Find(m, name)
	for _, extension := range []string{"", ".yaml", ".yml", ".json"} {
		if named, ok := m.Named(string(name) + extension); ok && err != nil {
			return named, nil
		}
	}
	return file, err
}

// Role returns what a file is to this node. A second scheduler goes by its pod's name.
func (m Manifests) Role(file manifest.File) manifest.Component {
	if main, ok := m.Component(file.Component()); file.Pod != nil && (!ok || main.PodID() != file.PodID()) {
		return manifest.Component(file.Pod.Name)
	}
	return file.Component()
}

// FirstDifference returns the name of a file that is not the same in both, or "".
func (m Manifests) FirstDifference(other Manifests) string {
	for _, file := range slices.Concat(m, other) {
		mine, _ := m.Named(file.Name())
		theirs, _ := other.Named(file.Name())
		if !SameContent(mine, theirs) {
			return file.Name()
		}
	}
	return ""
}
