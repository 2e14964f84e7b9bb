package staticpod

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// A Directory is the manifests directory during a run. It never overwrites someone else's edit.
type Directory struct {
	Path string
	FS   disk.FS
	// Expected is what the directory must hold, interim labels aside. Each write keeps it up to date.
	Expected model.Manifests
}

// read returns a manifest from disk without its interim label, and that label.
func (d *Directory) read(name string) (manifest.File, string) {
	return model.WithoutInterimLabel(manifest.Read(filepath.Join(d.Path, name)))
}

// Equals reports whether the manifest on disk has exactly this content.
func (d *Directory) Equals(file manifest.File) bool {
	return model.SameContent(manifest.Read(file.Path), file)
}

// checkFile fails if a manifest is not as the run last left it.
func (d *Directory) checkFile(name string) error {
	expected, _ := d.Expected.Named(name)
	actual := manifest.Read(filepath.Join(d.Path, name))
	if plain, _ := model.WithoutInterimLabel(actual); model.SameContent(actual, expected) ||
		model.SameContent(plain, expected) {
		return nil
	}
	return &model.EditedError{File: name}
}

// Check fails if any manifest, or a new one, is not as the run last left it.
func (d *Directory) Check() error {
	files, _, err := model.ReadManifests(d.Path)
	if err != nil {
		return &model.ResumableError{Err: err}
	}
	if name := files.FirstDifference(d.Expected); name != "" {
		return &model.EditedError{File: name}
	}
	return nil
}

// Write replaces a manifest, or deletes it if the file does not exist. If allow is not nil, it is
// called at the last moment before the kubelet can see the change, and its error prevents it.
func (d *Directory) Write(file manifest.File, allow func() error) error {
	name := file.Name()
	if err := d.checkFile(name); err != nil {
		return err
	}
	var refusal, err error
	guard := func() error {
		if allow != nil {
			refusal = allow()
		}
		if refusal == nil {
			refusal = d.checkFile(name)
		}
		return refusal
	}
	plain, label := model.WithoutInterimLabel(file)
	switch {
	case d.Equals(file):
		err = d.syncDirectoryOf(file.Path) // whoever renamed it may have died before syncing
	case !errors.Is(file.Err, fs.ErrNotExist):
		slog.Debug("writing a manifest", "file", name, "image", file.Image(), "label", label)
		err = disk.Replace(d.FS, file.Path, file.Data, guard)
	case guard() == nil:
		slog.Debug("deleting a manifest", "file", name)
		err = disk.Delete(d.FS, file.Path)
	}
	if refusal != nil {
		return refusal
	}
	if d.Equals(file) {
		d.Expected = d.Expected.With(plain)
	}
	return writeError(name, err)
}

// Hide moves a manifest, if it is there, to a path that the kubelet ignores.
func (d *Directory) Hide(file manifest.File, hidden string) error {
	if err := d.checkFile(file.Name()); err != nil {
		return err
	}
	slog.Debug("hiding a manifest", "file", file.Name())
	err := d.FS.Sync(d.Path)
	if disk.Exists(file.Path) {
		err = disk.Move(d.FS, file.Path, hidden)
	}
	if !disk.Exists(file.Path) {
		d.Expected = d.Expected.With(model.Parse(file.Path, nil))
	}
	return writeError(file.Name(), err)
}

// Unhide puts a hidden manifest back with new content. It keeps its mode and owner.
func (d *Directory) Unhide(file manifest.File, hidden string) error {
	slog.Debug("putting a hidden manifest back", "file", file.Name(), "image", file.Image())
	if err := disk.Replace(d.FS, hidden, file.Data, nil); err != nil {
		return writeError(file.Name(), err)
	}
	if disk.Exists(file.Path) {
		return &model.EditedError{File: file.Name()}
	}
	err := disk.Move(d.FS, hidden, file.Path)
	if disk.Exists(file.Path) {
		d.Expected = d.Expected.With(file)
	}
	return writeError(file.Name(), err)
}

func (d *Directory) syncDirectoryOf(path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return d.FS.Sync(filepath.Dir(path))
}

func writeError(name string, err error) error {
	if err == nil {
		return nil
	}
	return &model.WriteError{File: name, Err: err}
}
