package isolation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// inRoot returns the helper's path for one in the program's container, following symbolic links as the program would.
func (p *Program) inRoot(inContainer string) (string, error) {
	if !path.IsAbs(inContainer) {
		inContainer = path.Join(p.workingDir(), inContainer)
	}
	return securejoin.SecureJoin(p.Image.Root, inContainer)
}

func (p *Program) workingDir() string {
	if p.Container.WorkingDir != "" {
		return p.Container.WorkingDir
	}
	return p.Image.WorkingDir
}

// buildRoot turns the copy of the image into what the container would see. Nothing in it leads to the node's files.
func (p *Program) buildRoot() error {
	if err := errors.Join(mountProc(filepath.Join(p.Image.Root, "proc")), p.makeDevices()); err != nil {
		return err
	}
	volumes := slices.SortedStableFunc(slices.Values(p.Volumes), func(a, b Volume) int {
		return len(a.InContainer) - len(b.InContainer) // so that a mount comes before those inside it
	})
	var readOnly []string
	for _, volume := range volumes {
		target, err := p.mount(volume)
		if err != nil {
			return fmt.Errorf("copying the volume at %s: %w", volume.InContainer, err)
		}
		if volume.ReadOnly {
			readOnly = append(readOnly, target)
		}
	}
	for name, data := range p.Files {
		target, err := p.withParent(name)
		if err == nil {
			err = os.WriteFile(target, data, 0o644)
		}
		if err != nil {
			return err
		}
	}
	workingDir, err := p.inRoot(p.workingDir())
	errs := []error{err, os.MkdirAll(workingDir, 0o755)}
	for _, target := range readOnly {
		errs = append(errs, unix.Mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
	}
	return errors.Join(errs...)
}

// withParent is inRoot, and creates the directory that holds the path.
func (p *Program) withParent(inContainer string) (string, error) {
	target, err := p.inRoot(inContainer)
	if err != nil {
		return "", err
	}
	return target, os.MkdirAll(filepath.Dir(target), 0o755)
}

func (p *Program) makeDevices() error {
	dev := filepath.Join(p.Image.Root, "dev")
	errs := []error{
		os.MkdirAll(dev, 0o755),
		os.Symlink("/proc/self/fd/1", dev+"/stdout"), os.Symlink("/proc/self/fd/2", dev+"/stderr"),
	}
	for _, name := range []string{"/null", "/zero", "/random", "/urandom"} {
		errs = append(errs, os.WriteFile(dev+name, nil, 0o600), unix.Mount("/dev"+name, dev+name, "", unix.MS_BIND, ""))
	}
	return errors.Join(errs...)
}

// mount copies a volume, mounts the copy, and returns where.
func (p *Program) mount(volume Volume) (target string, err error) {
	holder, err := os.MkdirTemp(scratchDir, "volume-")
	if err != nil {
		return "", err
	}
	copied := filepath.Join(holder, "copy")
	if err := p.copyVolume(volume, copied); err != nil {
		return "", err
	}
	info, err := os.Stat(copied)
	if err != nil {
		return "", err
	}
	if target, err = p.withParent(volume.InContainer); err != nil {
		return "", err
	}
	// What the image has there is hidden anyway, and may be of the other type.
	if err = os.RemoveAll(target); err == nil && info.IsDir() {
		err = os.Mkdir(target, 0o755)
	} else if err == nil {
		err = os.WriteFile(target, nil, 0o600)
	}
	if err != nil {
		return "", err
	}
	return target, unix.Mount(copied, target, "", unix.MS_BIND, "")
}

// copyVolume copies as much of a volume as configuration can take. The files that the pod names are in Program.Files.
func (p *Program) copyVolume(volume Volume, target string) error {
	info, err := os.Stat(volume.OnNode)
	switch {
	case volume.OnNode == "":
		return errors.Join(os.Mkdir(target, 0o777), os.Chmod(target, 0o777))
	case errors.Is(err, fs.ErrNotExist) && !volume.IsFile:
		return os.Mkdir(target, 0o755)
	case errors.Is(err, fs.ErrNotExist):
		return os.WriteFile(target, nil, 0o644)
	case err != nil:
		return err
	case !info.IsDir() && (!info.Mode().IsRegular() || info.Size() > largestCopy):
		return os.WriteFile(target, nil, 0o666)
	case !info.IsDir():
		return copyEntry(os.DirFS(filepath.Dir(volume.OnNode)), filepath.Base(volume.OnNode), target, info)
	}
	entriesLeft, bytesLeft := 5000, int64(32<<20)
	return copyTree(os.DirFS(volume.OnNode), true, target, func(name string, info fs.FileInfo) (bool, error) {
		if entriesLeft--; entriesLeft < 0 || bytesLeft < 0 {
			return false, fs.SkipAll
		}
		onNode, parent := path.Join(volume.OnNode, name), path.Dir(path.Join(volume.InContainer, name))
		isKernels := slices.ContainsFunc([]string{"/proc/", "/sys/", "/dev/"},
			func(dir string) bool { return strings.HasPrefix(onNode+"/", dir) })
		isData := parent == p.Member.DataDir || parent == p.Member.WALDir
		if isKernels || isData || info.Mode().IsRegular() && info.Size() > largestCopy {
			return false, nil
		}
		bytesLeft -= info.Size()
		return true, nil
	})
}
