package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// OS is the real file system.
type OS struct{}

// Create implements FS.
func (OS) Create(path string, data []byte, like string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && like != "" {
		err = copyAttributes(file, like)
	}
	return errors.Join(err, file.Close())
}

// Sync implements FS.
func (OS) Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Symlink implements FS.
func (OS) Symlink(target, path string) error { return os.Symlink(target, path) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.RemoveAll(path) }

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o700) }

// copyAttributes copies the owner, mode and extended attributes, which include SELinux labels and ACLs.
func copyAttributes(file *os.File, like string) error {
	info, err := os.Stat(like)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		if err := file.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
			return err
		}
	}
	// A new file inherits its directory's default ACL, which may admit readers that the old one did not.
	// Removing it fails only where there is none.
	_ = unix.Fremovexattr(int(file.Fd()), "system.posix_acl_access")
	buffer := make([]byte, 64<<10) // the kernel's limit for a list and for a value
	n, err := unix.Listxattr(like, buffer)
	if errors.Is(err, unix.ENOTSUP) {
		n, err = 0, nil
	}
	if err != nil {
		return fmt.Errorf("listing the attributes of %s: %w", like, err)
	}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		// The kernel derives these two from the content.
		if name == "" || name == "security.ima" || name == "security.evm" {
			continue
		}
		n, err := unix.Getxattr(like, name, buffer)
		if err == nil {
			err = unix.Fsetxattr(int(file.Fd()), name, buffer[:n], 0)
		}
		// A file system mounted with one label for all files shows it and refuses to set it.
		if err != nil && !errors.Is(err, unix.ENOTSUP) {
			return fmt.Errorf("copying attribute %s of %s: %w", name, like, err)
		}
	}
	return file.Chmod(info.Mode())
}

// touchLink updates a symbolic link's time, so that the kubelet's watch on its directory fires when the target
// changes. If that fails, the kubelet still notices at its next periodic scan.
func touchLink(path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		_ = unix.Lutimes(path, nil)
	}
}

// Space is the free space on the file system that holds, or would hold, a path.
type Space struct {
	Device      uint64
	Free, Total uint64
	ReadOnly    bool
}

// SpaceAt measures the free space at path, or at its nearest parent that exists.
func SpaceAt(path string) (Space, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return SpaceAt(filepath.Dir(path))
	}
	var system unix.Statfs_t
	if err == nil {
		err = unix.Statfs(path, &system)
	}
	if err != nil {
		return Space{}, fmt.Errorf("%s: %w", path, err)
	}
	space := Space{
		Device:   uint64(stat.Dev), //nolint:unconvert // narrower on macOS
		Free:     system.Bavail * uint64(system.Bsize),
		Total:    system.Blocks * uint64(system.Bsize),
		ReadOnly: errors.Is(unix.Access(path, unix.W_OK), unix.EROFS),
	}
	if system.Files > 0 && system.Ffree < 64 {
		space.Free = 0 // bytes are of no use without inodes
	}
	return space, nil
}
