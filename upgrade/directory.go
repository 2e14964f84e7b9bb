package upgrade

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/watch"
)

// standInLink is the name, in the manifests directory, of the link to the stand-in's manifest.
const standInLink = "kubestep-stand-in.yaml"

// parse takes nil for a file that does not exist.
func parse(path string, data []byte) manifest.File {
	if data == nil {
		return manifest.File{Path: path, Err: fs.ErrNotExist}
	}
	return manifest.Parse(path, data)
}

func sameContent(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// withoutInterim returns a manifest as it was before a run marked it as interim, and the mark if it had one.
func withoutInterim(file manifest.File) (manifest.File, string) {
	for _, label := range watch.InterimLabels() {
		if plain, ok := file.WithoutLabel(label); ok {
			return plain, label
		}
	}
	return file, ""
}

// A directory is the manifests in the kubelet's order, without what a run adds for the time being.
type directory []manifest.File

// readDirectory also names the files that are interim manifests.
func readDirectory(path string) (d directory, interim []string, err error) {
	files, err := manifest.ReadDir(path)
	for _, file := range files {
		if file.Name() == standInLink {
			continue
		}
		plain, label := withoutInterim(file)
		if d = append(d, plain); label != "" {
			interim = append(interim, file.Name())
		}
	}
	return d, interim, err
}

// named returns a file with no Data if there is none of that name.
func (d directory) named(name string) (manifest.File, bool) {
	if i := slices.IndexFunc(d, func(f manifest.File) bool { return f.Name() == name }); i >= 0 {
		return d[i], true
	}
	return manifest.File{}, false
}

// with returns the directory after a file has been written, or removed if it does not exist.
func (d directory) with(file manifest.File) directory {
	d = slices.DeleteFunc(slices.Clone(d), func(f manifest.File) bool { return f.Name() == file.Name() })
	if !errors.Is(file.Err, fs.ErrNotExist) {
		d = append(d, file)
	}
	slices.SortFunc(d, func(a, b manifest.File) int { return strings.Compare(a.Name(), b.Name()) })
	return d
}

// component returns the manifest of a control-plane component, if there clearly is one.
func (d directory) component(c manifest.Component) (manifest.File, bool) {
	file, err := manifest.Find(d, c)
	return file, err == nil
}

// role returns what a file is to this node. A second scheduler goes by its pod's name.
func (d directory) role(file manifest.File) manifest.Component {
	if main, ok := d.component(file.Component()); file.Pod != nil && (!ok || main.PodID() != file.PodID()) {
		return manifest.Component(file.Pod.Name)
	}
	return file.Component()
}

// differsFrom names a file that is not the same in both, or gives "".
func (d directory) differsFrom(other directory) string {
	for _, file := range slices.Concat(d, other) {
		mine, _ := d.named(file.Name())
		theirs, _ := other.named(file.Name())
		if !sameContent(mine.Data, theirs.Data) {
			return file.Name()
		}
	}
	return ""
}
