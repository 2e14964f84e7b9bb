package kubeadm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// generatedSuffix follows the target in the name of each patch that kubestep writes.
const generatedSuffix = "_kubestep"

var patchName = regexp.MustCompile(`^(etcd|kube-apiserver|kube-controller-manager|kube-scheduler|kubeletconfiguration|` +
	`corednsdeployment|kubeproxydaemonset).*\.(yaml|json)$`)

// IsGenerated reports whether `kubestep patches` wrote a patch.
func (p Patch) IsGenerated() bool { return strings.Contains(filepath.Base(p.Name), generatedSuffix) }

// ReadPatches returns the files that kubeadm would apply, in its order. Like kubeadm, it enters subdirectories.
// The directory may be "".
func ReadPatches(dir string) (patches []Patch, err error) {
	const maxEntries = 10_000
	if dir == "" {
		return nil, nil
	}
	entries := 0
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if entries++; entries > maxEntries {
			return fmt.Errorf("it holds more than %d files", maxEntries)
		}
		if err != nil || entry.IsDir() || !patchName.MatchString(entry.Name()) {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		patches = append(patches, Patch{Name: name, Data: data})
		return err
	})
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == "." {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("reading the patches in %s: %w", dir, err)
	}
	return patches, nil
}

// OperatorsPatches is ReadPatches without those that kubestep wrote.
func OperatorsPatches(dir string) ([]Patch, error) {
	patches, err := ReadPatches(dir)
	return slices.DeleteFunc(patches, Patch.IsGenerated), err
}

// WithPatches calls use with a temporary directory that holds the patches, and that only its owner can read.
func WithPatches(patches []Patch, use func(dir string) error) error {
	dir, err := os.MkdirTemp("", "kubestep-patches-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, patch := range patches {
		path := filepath.Join(dir, patch.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, patch.Data, 0o600)); err != nil {
			return err
		}
	}
	return use(dir)
}
