package upgrade

import (
	"errors"
	"io/fs"
	"path/filepath"

	"kubestep/internal/disk"
	"kubestep/manifest"
)

func (r *runner) path(name string) string { return filepath.Join(r.ManifestsDir, name) }

// onDisk reads a manifest without its interim label, and gives that label too.
func (r *runner) onDisk(name string) (manifest.File, string) {
	return withoutInterim(manifest.Read(r.path(name)))
}

// holds reports whether a manifest has exactly this content.
func (r *runner) holds(file manifest.File) bool {
	return sameContent(manifest.Read(file.Path).Data, file.Data)
}

// checkFile fails if a manifest is not as the run last left it.
func (r *runner) checkFile(name string) error {
	expected, _ := r.files.named(name)
	actual := manifest.Read(r.path(name))
	if plain, _ := withoutInterim(actual); !sameContent(actual.Data, expected.Data) && !sameContent(plain.Data, expected.Data) {
		return &editedError{name}
	}
	return nil
}

// checkDirectory is checkFile for every file, new ones included.
func (r *runner) checkDirectory() error {
	files, _, err := readDirectory(r.ManifestsDir)
	if err != nil {
		return &halt{err: err}
	}
	if name := files.differsFrom(r.files); name != "" {
		return &editedError{name}
	}
	return nil
}

// write is how every manifest changes. It never overwrites someone else's edit.
func (r *runner) write(file manifest.File) error {
	name := file.Name()
	err := r.checkFile(name)
	switch {
	case err != nil:
		return err
	case r.holds(file):
		// Whoever renamed it may have died before syncing.
		err = r.syncManifest(file.Path)
	case errors.Is(file.Err, fs.ErrNotExist):
		err = disk.Delete(r.outside.fs, file.Path)
	default:
		err = disk.Replace(r.outside.fs, file.Path, file.Data, func() error { return r.checkFile(name) })
	}
	if r.holds(file) {
		plain, _ := withoutInterim(file)
		r.files = r.files.with(plain)
	}
	if _, edited := errors.AsType[*editedError](err); err != nil && !edited {
		return &writeError{name, err}
	}
	return err
}

func (r *runner) syncManifest(path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return r.outside.fs.Sync(filepath.Dir(path))
}
