package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// Version is a release of Kubernetes or etcd. The zero value means "not known".
type Version struct {
	Major, Minor, Patch int
	// Suffix is whatever follows the patch number, separator included: a
	// vendor's "_vendor.1", etcd's image revision "-0", or "-rc.1". Image tags
	// use it for too many things to be ordered, so Compare ignores it.
	Suffix string
}

var versionPattern = regexp.MustCompile(
	`^v?([1-9]\d{0,3})\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})([-_+][0-9A-Za-z][0-9A-Za-z._+-]*)?$`)

// ParseVersion reads a version such as "1.34.3", "v1.34.0_vendor.1" or "3.5.26-0".
func ParseVersion(text string) (Version, error) {
	m := versionPattern.FindStringSubmatch(text)
	if m == nil {
		return Version{}, fmt.Errorf("%q is not a version: want major.minor.patch, such as 1.34.3", text)
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // the pattern admits four digits at most
		return n
	}
	return Version{Major: number(m[1]), Minor: number(m[2]), Patch: number(m[3]), Suffix: m[4]}, nil
}

// IsZero reports whether the version is unknown.
func (v Version) IsZero() bool { return v == Version{} }

// String returns the version without a leading "v", or "unknown".
func (v Version) String() string {
	if v.IsZero() {
		return "unknown"
	}
	return fmt.Sprintf("%d.%d.%d%s", v.Major, v.Minor, v.Patch, v.Suffix)
}

// Series returns the minor release alone, such as "1.34".
func (v Version) Series() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Compare orders versions by major, minor and patch.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor),
		cmp.Compare(v.Patch, other.Patch))
}

// MinorsAfter counts the minor releases from other to v; it is negative when v
// is older. Different majors are further apart than any two minors.
func (v Version) MinorsAfter(other Version) int {
	return (v.Major-other.Major)*100_000 + v.Minor - other.Minor
}

// AddMinors returns the minor release that comes n after that of v, with no patch.
func (v Version) AddMinors(n int) Version { return Version{Major: v.Major, Minor: v.Minor + n} }

// MarshalText writes an unknown version as the empty string.
func (v Version) MarshalText() ([]byte, error) {
	if v.IsZero() {
		return nil, nil
	}
	return []byte(v.String()), nil
}

// UnmarshalText is the inverse of MarshalText.
func (v *Version) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*v = Version{}
		return nil
	}
	*v, err = ParseVersion(string(text))
	return err
}
