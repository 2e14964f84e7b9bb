package kubelet

import (
	"path"
	"slices"
	"strings"

	"kubestep/manifest"
)

const defaultImageGCThreshold = 85

// PullVerification holds the kubelet's settings for images that it has not pulled itself.
type PullVerification struct {
	Policy    string   `json:"imagePullCredentialsVerificationPolicy"`
	Allowlist []string `json:"preloadedImagesVerificationAllowlist"`
}

// PullsAgain reports whether the kubelet asks the registry for an image that someone else has put on the node.
func (v PullVerification) PullsAgain(image manifest.Image) bool {
	name := path.Join(image.Repository(), image.Name())
	allows := func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return pattern == name || isPrefix && strings.HasPrefix(name, prefix)
	}
	return v.Policy == "AlwaysVerify" ||
		v.Policy == "NeverVerifyAllowlistedImages" && !slices.ContainsFunc(v.Allowlist, allows)
}
