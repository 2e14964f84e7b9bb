package model

import (
	"slices"

	"kubestep/manifest"
	"kubestep/watch"
)

// An interim manifest is a manifest plus one label. To the kubelet that is another pod, so it stops the old one.
// If kubestep dies then, the interim pod starts, and it is the old pod in all but the label.

// WithInterimLabel adds an interim label. It fails where that would not make another pod, as when
// metadata.uid is set, or where removing the label would not bring back the same bytes.
func WithInterimLabel(file manifest.File, label string) (manifest.File, bool) {
	if file.Pod == nil || file.Pod.UID != "" {
		return manifest.File{}, false
	}
	interim, err := file.WithLabel(label)
	plain, _ := WithoutInterimLabel(interim)
	return interim, err == nil && SameContent(plain, file)
}

// WithoutInterimLabel returns a manifest as it was before a run labelled it, and the label if it had one.
func WithoutInterimLabel(file manifest.File) (manifest.File, string) {
	for _, label := range watch.InterimLabels() {
		if plain, ok := file.WithoutLabel(label); ok {
			return plain, label
		}
	}
	return file, ""
}

// InterimBase returns the first of the candidates that can carry an interim label.
func InterimBase(candidates ...manifest.File) (manifest.File, bool) {
	i := slices.IndexFunc(candidates, func(file manifest.File) bool {
		_, ok := WithInterimLabel(file, watch.InterimLabels()[0])
		return ok
	})
	if i < 0 {
		return manifest.File{}, false
	}
	return candidates[i], true
}
