// Package disk changes files so that a crash at any instant leaves them whole.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// FS is the set of operations that change a file system. None is durable until Sync. The simulation has an FS that
// injects failures and drops what was not synced.
type FS interface {
	// Create writes a new file with the mode, owner and extended attributes of the file named by like. If like is "",
	// only the owner can access the new file.
	Create(path string, data []byte, like string) error
	// Sync flushes a file's content, or a directory's list of names.
	Sync(path string) error
	Rename(from, to string) error
	Symlink(target, path string) error
	// Remove deletes a file or a tree, and succeeds if there is none.
	Remove(path string) error
	// Mkdir makes a directory that only its owner can access.
	Mkdir(path string) error
}

// Replace changes a file's content in one step and keeps its attributes. If path is a symbolic link, the link stays
// and its target changes. The guard is as for Commit. The temporary file's name starts with a dot, which hides it
// from the kubelet.
func Replace(fsys FS, path string, data []byte, guard func() error) error {
	target, err := filepath.EvalSymlinks(path)
	like := target
	if errors.Is(err, fs.ErrNotExist) {
		target, like, err = path, "", nil
	}
	if err != nil {
		return err
	}
	if err = replace(fsys, target, data, like, guard); err == nil {
		touchLink(path)
	}
	return err
}

// ReplaceLink is Replace for a file that exists, except that a symbolic link gives way to a file and its target stays.
func ReplaceLink(fsys FS, path string, data []byte) error {
	return replace(fsys, path, data, path, nil)
}

func replace(fsys FS, target string, data []byte, like string, guard func() error) error {
	temp := filepath.Join(filepath.Dir(target), ".kubestep-"+filepath.Base(target))
	err := inOrder(
		func() error { return fsys.Remove(temp) },
		func() error { return fsys.Create(temp, data, like) },
		func() error { return Commit(fsys, temp, target, guard) },
	)
	if err != nil {
		_ = fsys.Remove(temp) // the next Replace tries again
	}
	return err
}

// Commit durably renames a fully written temporary file to path, which must be in the same directory, and replaces
// any file there. If guard is not nil, it runs just before the rename, and an error from it prevents the rename.
func Commit(fsys FS, temp, path string, guard func() error) error {
	return inOrder(
		func() error { return fsys.Sync(temp) },
		guard,
		func() error { return fsys.Rename(temp, path) },
		func() error { return fsys.Sync(filepath.Dir(path)) },
	)
}

// Move renames a file or directory durably.
func Move(fsys FS, from, to string) error {
	return inOrder(
		func() error { return fsys.Rename(from, to) },
		func() error { return fsys.Sync(filepath.Dir(to)) },
		func() error { return fsys.Sync(filepath.Dir(from)) },
	)
}

// Delete removes a file or tree durably.
func Delete(fsys FS, path string) error {
	if err := fsys.Remove(path); err != nil {
		return err
	}
	return fsys.Sync(filepath.Dir(path))
}

// MakeDir durably makes a directory, and any missing parents, that only the owner can access.
func MakeDir(fsys FS, path string) error {
	parent := filepath.Dir(path)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = inOrder(func() error { return MakeDir(fsys, parent) }, func() error { return fsys.Mkdir(path) })
	case err == nil && !info.IsDir():
		err = fmt.Errorf("%s is not a directory", path)
	}
	if err != nil {
		return err
	}
	// Sync even if the directory existed, because the process that made it may have died before syncing.
	return fsys.Sync(parent)
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if step == nil {
			continue
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Exists reports whether a path names something. It does not follow a symbolic link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// SameFile reports whether two paths lead to one file or directory.
func SameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}
