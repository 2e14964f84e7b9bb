package upgrade

import (
	"context"
	"slices"
	"sync"

	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/imagecheck"
)

func imagesOf(file manifest.File) []manifest.Image {
	if file.Pod == nil {
		return nil
	}
	var images []manifest.Image
	for _, c := range slices.Concat(file.Pod.Spec.InitContainers, file.Pod.Spec.Containers) {
		if image := manifest.Image(c.Image); image != "" && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images
}

// An imageCheck is one step's images, and what the new one thinks of its flags.
type imageCheck struct {
	found   findings
	verdict imagecheck.Verdict
}

// checkImages stages every image and asks each new one about its flags. It gives
// the planner's findings too, corrected by the answers.
func (s *Session) checkImages(ctx context.Context, p *planner) findings {
	// A plan that is refused whatever the images say is not worth a download.
	hopeless := slices.ContainsFunc(rulebook.Skip(p.findings, s.opts.Skip), func(f lint.Finding) bool {
		return f.Severity == lint.Error && (f.File == "" || rulebook.CheckSkippable(f.Rule) != nil)
	})
	pull := s.opts.Pull || !s.opts.DryRun && !hopeless

	tasks := slices.DeleteFunc(p.ahead(), func(t *task) bool { return !t.restartsPod() })
	checks := make([]imageCheck, len(tasks))
	var checking sync.WaitGroup
	for i, t := range tasks {
		checking.Go(func() { checks[i] = s.checkImagesOf(ctx, t, pull) })
	}
	checking.Wait()

	all := slices.Clone(p.findings)
	for _, check := range checks {
		all = append(check.verdict.Reconcile(all), check.found...)
	}
	return all
}

func (s *Session) checkImagesOf(ctx context.Context, t *task, pull bool) (check imageCheck) {
	before, after := t.before(s.opts.ManifestsDir), t.after(s.opts.ManifestsDir)
	images := imagesOf(after)
	newImages := len(images)
	if t.WasUp {
		images = append(images, slices.DeleteFunc(imagesOf(before), func(i manifest.Image) bool { return slices.Contains(images, i) })...)
	}
	canTry := t.Action == ActionSwap && after.Component().IsControlPlane()
	for i, image := range images {
		present, err := s.stage(ctx, image, pull)
		canTry = canTry && (present || image != after.Image())
		switch {
		case present:
		case err == nil:
			check.found.add(lint.Info, ruleImageAbsent, t.Component, "%s is not on the node yet; a run pulls and checks it before the first write", image).
				hint("stage it now with --pull")
		case i < newImages:
			check.found.add(lint.Error, ruleImagePull, t.Component, "%s is not on the node and cannot be pulled: %v", image, err).atImage(after).
				hint("check the version and the registry's credentials, or load the image into the runtime by hand")
		default:
			check.found.add(lint.Error, ruleOldImagePull, t.Component, "%s, which an undo would need, is not on the node and cannot be pulled: %v", image, err).atImage(before).
				hint("load the image into the runtime, or tag the one that runs")
		}
	}
	if !canTry {
		return check
	}
	s.events.activityf("asking the new images about their flags")
	var err error
	if check.verdict, err = s.node.Try(ctx, after); err != nil {
		severity := lint.Error
		if !t.WasUp {
			severity = lint.Warning
		}
		check.found.add(severity, ruleImageNotTried, t.Component, "%s could not be asked about its flags: %v", after.Image(), err).
			hint("see the container runtime's log; to rely on the catalog alone, pass --skip-check %s", ruleImageNotTried)
	}
	return check
}

// stage reports whether an image is on the node, pulling it if it may.
func (s *Session) stage(ctx context.Context, image manifest.Image, pull bool) (present bool, err error) {
	id, err := s.node.ImageID(ctx, image)
	if id != "" || err != nil || !pull {
		return id != "", err
	}
	s.events.activityf("pulling %s", image)
	err = s.node.Pull(ctx, image)
	return err == nil, err
}
