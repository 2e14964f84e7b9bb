package manifest

import (
	_ "crypto/sha256" // reference parses only the digests whose hash is linked in
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/distribution/reference"
)

// Image is a container image reference, as written.
type Image string

// ParseImage checks that text is a valid reference.
func ParseImage(text string) (Image, error) {
	if _, err := reference.ParseNormalizedNamed(text); err != nil {
		return "", fmt.Errorf("%q is not an image reference: %w", text, err)
	}
	return Image(text), nil
}

// split does not use reference.Parse, which rejects an invalid reference as a whole. A manifest with a mistyped or
// templated registry must still show its component and version, so that it can be linted and repaired.
func (i Image) split() (name, tag, digest string) {
	name, digest, _ = strings.Cut(string(i), "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, tag = name[:colon], name[colon+1:]
	}
	return name, tag, digest
}

// Name returns the last element of the image's path, such as "kube-apiserver".
func (i Image) Name() string {
	name, _, _ := i.split()
	return path.Base(name)
}

// Repository returns what precedes the image's own name, as kubeadm's imageRepository does.
func (i Image) Repository() string {
	name, _, _ := i.split()
	return strings.TrimSuffix(strings.TrimSuffix(name, path.Base(name)), "/")
}

// Tag returns the tag, or "".
func (i Image) Tag() string {
	_, tag, _ := i.split()
	return tag
}

// Pinned reports whether the reference has a digest, which overrides its tag.
func (i Image) Pinned() bool { return strings.Contains(string(i), "@") }

// Version returns the version in the tag, or the zero Version.
func (i Image) Version() Version {
	version, _ := ParseVersion(i.Tag())
	return version
}

// WithRepository moves the image to another repository, keeping its name, tag and digest.
func (i Image) WithRepository(repository string) Image {
	rest := strings.TrimPrefix(strings.TrimPrefix(string(i), i.Repository()), "/")
	return Image(strings.TrimSuffix(repository, "/") + "/" + rest)
}

var (
	imageRevision = regexp.MustCompile(`^-\d+$`)
	preRelease    = regexp.MustCompile(`^-(alpha|beta|rc)\b`)
)

// WithVersion returns the same image at another version, with its tag in the same
// style. A version without a suffix inherits a vendor's; etcd's image revision
// starts again at 0. The digest is dropped unless the tag stays as it is.
func (i Image) WithVersion(version Version) Image {
	name, tag, _ := i.split()
	if old := i.Version(); version.Suffix == "" {
		switch {
		case preRelease.MatchString(old.Suffix):
		case imageRevision.MatchString(old.Suffix) && version.Compare(old) != 0:
			version.Suffix = "-0"
		default:
			version.Suffix = old.Suffix
		}
	}
	// A tag cannot hold "+"; kubeadm writes "_" for it.
	next := strings.ReplaceAll(version.String(), "+", "_")
	if strings.HasPrefix(tag, "v") {
		next = "v" + next
	}
	if next == tag {
		return i
	}
	return Image(name + ":" + next)
}
