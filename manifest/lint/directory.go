package lint

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/internal/source"
)

const (
	rulePodDuplicate Rule = "pod-duplicate"
	ruleFileStray    Rule = "file-stray"
)

// checkDuplicatePod reports each file that defines the same pod as another, except the one whose name looks most like
// the original's.
func (c *checker) checkDuplicatePod(index int) {
	if c.file.Pod == nil || c.file.Pod.Name == "" {
		return
	}
	original, winner := -1, -1
	for i, other := range c.directory {
		if other.PodID() != c.file.PodID() {
			continue
		}
		winner = i
		if original < 0 || nameScore(other) > nameScore(c.directory[original]) {
			original = i
		}
	}
	if original == index {
		return
	}
	c.report(rulePodDuplicate, Error, c.root().field("metadata", "name").at,
		"this file and %s both define the pod %s; the kubelet uses %s, which sorts last",
		c.directory[original].Name(), c.file.PodID(), c.directory[winner].Name()).
		hint("move the one you do not want out of the directory: " +
			"the kubelet reads every file whose name does not start with a dot")
}

// nameScore ranks how much a file's name looks like that of the real manifest.
func nameScore(file manifest.File) int {
	switch {
	case !hasManifestExtension(file):
		return 0
	case stem(file) != file.Pod.Name:
		return 1
	}
	return 2
}

func hasManifestExtension(file manifest.File) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".manifest"}, filepath.Ext(file.Path))
}

func stem(file manifest.File) string { return strings.TrimSuffix(file.Name(), filepath.Ext(file.Path)) }

var podLike = regexp.MustCompile(`\bkind["']?\s*:\s*["']?(?i:pod)\b`)

// isStray reports whether a file that cannot be parsed was never meant to be a manifest, such as a note or a damaged
// copy of a valid manifest.
func (c *checker) isStray() bool {
	if len(c.directory) == 1 {
		return false
	}
	if hasManifestExtension(c.file) {
		return !manifest.Component(stem(c.file)).IsControlPlane() && !errors.Is(c.file.Err, manifest.ErrUnreadable) &&
			!podLike.MatchString(source.Text(c.file.Data))
	}
	isCopy := slices.ContainsFunc(c.directory, func(other manifest.File) bool {
		return other.Pod != nil && strings.Contains(c.file.Name(), stem(other))
	})
	return isCopy || !podLike.MatchString(source.Text(c.file.Data))
}

func (c *checker) reportStray() {
	c.report(ruleFileStray, Warning, source.Position{},
		"the kubelet takes this file for a manifest, and logs an error each time: %s", plainError(c.file.Err)).
		hint("move it out of the directory")
}
