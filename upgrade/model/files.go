package model

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
)

// A FileChange is a change to a file on the node that a pod's manifest names, such as an audit policy.
type FileChange struct {
	Path string `json:"path"`
	// Before is what the pod last worked with, or nil if the file is new. After is what the pod is to get.
	Before []byte `json:"-"`
	After  []byte `json:"-"`
	// InPlace says that the operator had already made the change when the run began.
	InPlace bool `json:"inPlace,omitempty"`
	// Found is the Checksum of the file when the plan was made, if it was then neither Before nor After.
	Found string `json:"found,omitempty"`
	// KeptAs is where the operator's version is, if the run has replaced it.
	KeptAs string `json:"keptAs,omitempty"`
}

// Checksum identifies a file's content.
func Checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Expects reports whether the file has a content that the plan knew of. Nil stands for a file that does not exist.
func (c FileChange) Expects(data []byte) bool {
	return bytes.Equal(data, c.Before) || bytes.Equal(data, c.After) || Checksum(data) == c.Found
}

// Shown reports whether the file's content may be printed, with its secrets masked.
func (c FileChange) Shown() bool { return mask.Shown(c.Before) && mask.Shown(c.After) }

// Diff returns the change as a unified diff, or "" unless it is Shown.
func (c FileChange) Diff() string {
	if !c.Shown() {
		return ""
	}
	return mask.Diff(c.Path, c.Before, c.After)
}

// A NodeFile is a file on the node as it is now.
type NodeFile struct {
	// Data is nil if the file cannot be read.
	Data []byte
	// Changed is the time of its last change of any kind. Unlike the modification time, no program can set it.
	Changed time.Time
}

// ReadNodeFile reads a regular file that is within lint's limit.
func ReadNodeFile(path string) NodeFile {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > lint.MaxInputSize {
		return NodeFile{}
	}
	data, err := os.ReadFile(path)
	// The time is read again, so that it covers a change during the read.
	if err != nil || unix.Stat(path, &stat) != nil {
		return NodeFile{}
	}
	return NodeFile{Data: data, Changed: time.Unix(stat.Ctim.Unix())}
}

// KnownGood is the last state in which a pod was seen to work.
type KnownGood struct {
	// Manifest has the path of its copy.
	Manifest manifest.File `json:"-"`
	Format   int           `json:"format"`
	// Started is when the container that worked had started.
	Started time.Time `json:"started"`
	// Files are those that the manifest names, by their paths on the node.
	Files map[string][]byte `json:"files"`
}

// ApplyHint says how to go back to a manifest that is known to have worked, or is "" if there is none.
func (g KnownGood) ApplyHint() string {
	if g.Manifest.Pod == nil {
		return ""
	}
	return "to go back to the last manifest that is known to have worked, run\n  " +
		shell.Join("kubestep", "apply", g.Manifest.Path)
}
