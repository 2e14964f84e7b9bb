package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/node/imagecheck"
)

const ruleImageNotAsked lint.Rule = "image-not-asked"

// checkImages corrects the findings by running the control plane's images, and notes each image that was not run.
func (a *app) checkImages(
	ctx context.Context, files []manifest.File, options lint.Options, findings []lint.Finding,
) []lint.Finding {
	files = slices.DeleteFunc(slices.Clone(files), func(f manifest.File) bool { return !f.Component().IsControlPlane() })
	if len(files) == 0 {
		return findings
	}
	n, err := node.Open(a.node)
	if err == nil {
		defer n.Close()
		_, err = n.ImageID(ctx, "pause") // any answer shows that there is a runtime
	}
	if err != nil {
		return append(findings, lint.Finding{
			Rule: ruleImageNotAsked, Severity: lint.Info, Message: "no image was asked: " + err.Error(),
			Hint: "run as root on a node; anywhere else, pass --offline",
		})
	}

	verdicts, failures := make([]imagecheck.Verdict, len(files)), make([]error, len(files))
	var checks sync.WaitGroup
	for i, file := range files {
		checks.Go(func() { verdicts[i], failures[i] = checkImage(ctx, n, file, options) })
	}
	checks.Wait()
	for i, file := range files {
		findings = verdicts[i].Reconcile(findings)
		if failures[i] == nil {
			continue
		}
		note := lint.Finding{Rule: ruleImageNotAsked, Severity: lint.Info}
		note.Message = "the image was not asked: " + failures[i].Error()
		if note, shown := lint.Locate(file, note, ""); shown {
			findings = append(findings, note)
		}
	}
	return findings
}

func checkImage(
	ctx context.Context, n *node.Node, file manifest.File, options lint.Options,
) (imagecheck.Verdict, error) {
	version := options.Kubernetes
	if file.Component() == manifest.Etcd {
		version = options.Etcd
	}
	if !version.IsZero() {
		if file.Version().IsZero() {
			return imagecheck.Verdict{}, errors.New("its tag is not a version, so the target's tag cannot be worked out")
		}
		var err error
		file, err = file.WithImage(file.Image().WithVersion(version))
		if err != nil {
			return imagecheck.Verdict{}, err
		}
	}
	if id, err := n.ImageID(ctx, file.Image()); err != nil {
		return imagecheck.Verdict{}, err
	} else if id == "" {
		return imagecheck.Verdict{}, fmt.Errorf("%s is not on this node; `kubestep plan --pull` fetches it",
			file.Image())
	}
	return n.CheckImage(ctx, file)
}
