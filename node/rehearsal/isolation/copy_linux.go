package isolation

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// largestCopy is the size above which a file of an image or a volume is not copied.
const largestCopy = 1 << 20

// copyTree copies directories, regular files and symbolic links with their owners and modes. Sockets, pipes and devices
// are left out, since they lead to something real. The function wanted chooses among the rest.
// If the source is in use, files such as logs may vanish meanwhile.
func copyTree(source fs.FS, inUse bool, target string, wanted func(name string, info fs.FileInfo) (bool, error)) error {
	return fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, walkErr error) (err error) {
		defer func() {
			if inUse && errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}()
		if err = walkErr; err != nil {
			return err
		}
		info, err := entry.Info()
		copies := name == "."
		if err == nil && !copies {
			copies, err = wanted(name, info)
		}
		switch {
		case err != nil:
			return err
		case copies:
			return copyEntry(source, name, filepath.Join(target, name), info)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

func copyEntry(source fs.FS, name, target string, info fs.FileInfo) error {
	var err error
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		link, err := fs.ReadLink(source, name)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	case fs.ModeDir:
		err = os.MkdirAll(target, 0o700)
	case 0:
		var data []byte
		if data, err = fs.ReadFile(source, name); err == nil {
			err = os.WriteFile(target, data, 0o600)
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return errors.Join(os.Chown(target, int(owner.Uid), int(owner.Gid)), os.Chmod(target, info.Mode()))
}
