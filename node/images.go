package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	rulePulledAgain lint.Rule = "image-pulled-again"
	ruleImageGC     lint.Rule = "image-garbage-collection"
)

// ImageRisks warns where an image that is on the node may still need its registry during a run.
func (n *Node) ImageRisks(ctx context.Context, images []manifest.Image) (findings []lint.Finding) {
	warn := func(rule lint.Rule, message, hint string) {
		findings = append(findings,
			lint.Finding{Rule: rule, Severity: lint.Warning, Component: "kubelet", Message: message, Hint: hint})
	}
	if i := slices.IndexFunc(images, n.Config.PullVerification.PullsAgain); i >= 0 {
		warn(rulePulledAgain,
			fmt.Sprintf("with the policy %s, the kubelet pulls %s again before it uses it, "+
				"so the pod stays down while the registry is", n.Config.PullVerification.Policy, images[i]),
			"make sure that the registry is up; or set imagePullCredentialsVerificationPolicy to "+
				"NeverVerifyAllowlistedImages, with the control plane's images in preloadedImagesVerificationAllowlist")
	}

	dir, err := n.runtime.ImageDirectory(ctx)
	space, spaceErr := disk.SpaceAt(dir)
	if cmp.Or(err, spaceErr) != nil || space.Total == 0 || len(images) == 0 {
		return findings // the kubelet cannot measure it either, and then deletes nothing
	}
	if used, limit := 100-int(space.Free*100/space.Total), n.Config.ImageGCThreshold; used >= limit && limit < 100 {
		warn(ruleImageGC,
			fmt.Sprintf("the disk that holds %s is %d%% full, and from %d%% the kubelet deletes unused images, "+
				"such as the one that an undo needs", dir, used, limit),
			"free some space, or make sure that the old images can be pulled again")
	}
	return findings
}
