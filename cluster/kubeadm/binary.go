// Package kubeadm runs kubeadm for the parts of an upgrade that are not static
// pods, and understands the configuration that kubeadm keeps in the cluster.
package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const ruleUnusable lint.Rule = "kubeadm-unusable"

// Before this release "kubeadm upgrade apply" has no phases, so it always rewrites the manifests.
var firstWithPhases = manifest.Version{Major: 1, Minor: 32}

// Binary is one kubeadm program.
type Binary struct {
	Path    string           `json:"path"`
	Version manifest.Version `json:"version"`
}

// Find runs each of the given programs to get its version. With no paths it uses the kubeadm on PATH, and returns an
// empty list if there is none.
func Find(ctx context.Context, paths ...string) ([]Binary, error) {
	if len(paths) == 0 {
		path, err := exec.LookPath("kubeadm")
		if errors.Is(err, exec.ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		paths = []string{path}
	}
	var binaries []Binary
	for _, path := range paths {
		binary, err := identify(ctx, path)
		if err != nil {
			return nil, err
		}
		binaries = append(binaries, binary)
	}
	return binaries, nil
}

func identify(ctx context.Context, path string) (Binary, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	// An absolute path keeps "kubeadm-1.33" in the working directory from being looked for on PATH.
	path, err := filepath.Abs(path)
	if err != nil {
		return Binary{}, err
	}
	output, err := run(ctx, []string{path, "version", "--output=short"}, os.Environ())
	if err != nil {
		return Binary{}, err
	}
	for line := range strings.Lines(output) {
		if version, err := manifest.ParseVersion(strings.TrimSpace(line)); err == nil {
			return Binary{Path: path, Version: version}, nil
		}
	}
	return Binary{}, fmt.Errorf("%s is not kubeadm: asked for its version, it printed %.80q", path, output)
}

// UnusableError says that none of the available kubeadm binaries can be used.
type UnusableError struct{ cause, hint string }

func (e *UnusableError) Error() string { return e.cause + "; " + e.hint }

// Finding returns the error as a refusal.
func (e *UnusableError) Finding() lint.Finding {
	return lint.Finding{Rule: ruleUnusable, Severity: lint.Error, Component: "kubeadm", Message: e.cause, Hint: e.hint}
}

// Pick returns the newest of the binaries that has the version's minor, or an *UnusableError.
func Pick(binaries []Binary, version manifest.Version) (Binary, error) {
	var best Binary
	var others []string
	for _, b := range binaries {
		if b.Version.MinorsAfter(version) != 0 {
			others = append(others, fmt.Sprintf("%s is %s", b.Path, b.Version))
		} else if b.Version.Compare(best.Version) > 0 {
			best = b
		}
	}
	if best.Path != "" {
		return best, nil
	}
	found := "there is none on PATH"
	if len(others) > 0 {
		found = strings.Join(others, " and ")
	}
	return Binary{}, &UnusableError{
		cause: fmt.Sprintf("kubeadm %s is needed, but %s", version.Series(), found),
		hint:  fmt.Sprintf("install kubeadm %s, or name a copy of it with --kubeadm PATH", version.Series()),
	}
}

// HasPhases reports whether a release's kubeadm can finish an upgrade without rewriting the manifests.
func HasPhases(version manifest.Version) bool { return version.MinorsAfter(firstWithPhases) >= 0 }

// PickForFinish is Pick, but also refuses a release whose kubeadm cannot skip phases.
func PickForFinish(binaries []Binary, version manifest.Version) (Binary, error) {
	if !HasPhases(version) {
		return Binary{}, &UnusableError{
			cause: fmt.Sprintf("kubeadm %s would overwrite the static pod manifests: "+
				"it can skip phases of an upgrade only from %s",
				version.Series(), firstWithPhases.Series()),
			hint: fmt.Sprintf(`move any hand edits into kubeadm-config ("kubestep status" lists them), `+
				`then run "kubeadm upgrade apply %s"`,
				FormatVersion(version)),
		}
	}
	return Pick(binaries, version)
}

// FormatVersion formats a version for kubeadm, which needs a semantic version. kubeadm turns the "+" into the "_" of
// an image tag, and this reverses that.
func FormatVersion(version manifest.Version) string {
	return "v" + strings.Replace(version.String(), "_", "+", 1)
}
