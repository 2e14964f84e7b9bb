package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/kubelet"
)

// refuseLiveFiles keeps lint --fix from restarting a pod that nothing then checks.
// It compares files, not paths, because a live manifest may be a link into a Git clone.
func (a *app) refuseLiveFiles(groups []lintGroup) error {
	dirs := []string{a.manifestsDir, "/etc/kubernetes/manifests"}
	if config, err := kubelet.Discover(kubelet.Overrides{}); err == nil && config.StaticPodPath != "" {
		dirs = append(dirs, config.StaticPodPath)
	}
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // most machines have no such directory
		for _, entry := range entries {
			live := filepath.Join(dir, entry.Name())
			if file, ok := findSameFile(groups, live); ok {
				return &exitError{
					code: exitUsage,
					err:  fmt.Errorf("%s is in %s, and lint --fix does not change manifests that the kubelet reads", file.Path, dir),
					hint: "use `kubestep upgrade --fix`, which proves the result; or fix a copy and `kubestep apply` it",
				}
			}
		}
	}
	return nil
}

func findSameFile(groups []lintGroup, path string) (manifest.File, bool) {
	for _, group := range groups {
		for _, file := range group.files {
			if disk.SameFile(file.Path, path) {
				return file, true
			}
		}
	}
	return manifest.File{}, false
}

// fixFiles repairs the files on disk and in the slice, and returns a finding for each repair.
func fixFiles(files []manifest.File, options lint.Options) ([]lint.Finding, error) {
	var made []lint.Finding
	for i, file := range files {
		fixed, fixes, err := lint.Fix(file, options)
		if err != nil {
			return made, &exitError{code: exitRefused, err: err}
		}
		if len(fixes) == 0 {
			continue
		}
		unchanged := func() error {
			if !bytes.Equal(manifest.Read(file.Path).Data, file.Data) {
				return errors.New("it changed while it was being checked")
			}
			return nil
		}
		if err := disk.Replace(disk.OS{}, file.Path, fixed.Data, unchanged); err != nil {
			return made, fmt.Errorf("writing %s: %w", file.Path, err)
		}
		files[i], made = fixed, append(made, fixes...)
	}
	return made, nil
}
