package upgrade

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/imagecheck"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
	"kubestep/upgrade/steps"
)

// An imageCheck is one step's images, and what the new one thinks of its flags.
type imageCheck struct {
	found   model.Findings
	verdict imagecheck.Verdict
}

// checkImages stages every image and asks each new one about its flags.
// It returns the earlier findings too, corrected by the answers.
func (s *Session) checkImages(ctx context.Context, plan *planner.Plan, earlier model.Findings) model.Findings {
	pull := s.mayPull(earlier)
	checked := slices.DeleteFunc(slices.Concat(plan.Unstarted, plan.EtcdRoute.Later),
		func(step *model.StepState) bool { return !step.StartsPod() })
	checks := make([]imageCheck, len(checked))
	var checking sync.WaitGroup
	for i, step := range checked {
		checking.Go(func() { checks[i] = s.checkImagesOf(ctx, step, plan.Edits[step], pull) })
	}
	checking.Wait()

	var images []manifest.Image
	for _, step := range checked {
		images = append(images, step.After.Images()...)
	}
	all := slices.Concat(earlier, s.node.ImageRisks(ctx, images))
	for _, check := range checks {
		all = append(check.verdict.Reconcile(all), check.found...)
	}
	return all
}

// mayPull is false for a plan that is refused whatever the images say, since that is not worth a download.
func (s *Session) mayPull(found model.Findings) bool {
	refusedAnyway := slices.ContainsFunc(rulebook.Skip(found, s.opts.Skip), func(f lint.Finding) bool {
		return f.Severity == lint.Error && (f.File == "" || rulebook.CheckSkippable(f.Rule) != nil)
	})
	return !s.opts.Offline && (s.opts.Pull || !s.opts.DryRun && !refusedAnyway)
}

// planWithEtcdImages plans again for as long as --etcd auto picks an image that cannot be pulled and has another.
func (s *Session) planWithEtcdImages(ctx context.Context, g *gathered, req model.Request) (*planner.Plan, error) {
	for {
		plan, err := planner.Make(&g.Facts, req, s.opts)
		if err != nil || !s.mayPull(slices.Concat(g.findings, plan.Findings)) {
			return plan, err
		}
		failed := slices.IndexFunc(plan.EtcdRoute.Steps, func(step *model.StepState) bool {
			if g.UnavailableEtcd.Has(step.Version) {
				return false
			}
			_, err := steps.StageImage(ctx, s.node, s.progress, step.After.Image(), true)
			return err != nil
		})
		if failed < 0 || ctx.Err() != nil {
			return plan, ctx.Err()
		}
		version := plan.EtcdRoute.Steps[failed].Version
		slog.Debug("an image of etcd cannot be pulled, so the plan is made again", "version", version)
		g.UnavailableEtcd = append(g.UnavailableEtcd, version)
	}
}

func (s *Session) checkImagesOf(ctx context.Context,
	step *model.StepState, edit planner.Edit, pull bool,
) (check imageCheck) {
	before, after := step.Before, step.After
	images := after.Images()
	newImages := len(images)
	if step.WasUp {
		listed := func(image manifest.Image) bool { return slices.Contains(images, image) }
		images = append(images, slices.DeleteFunc(before.Images(), listed)...)
	}
	canTry := (step.Action == model.ActionSwap || edit.HasNewFiles) && after.Component().IsControlPlane()
	for i, image := range images {
		present, err := steps.StageImage(ctx, s.node, s.progress, image, pull)
		canTry = canTry && (present || image != after.Image())
		switch {
		case present:
		case err == nil:
			check.found.Add(lint.Info, model.RuleImageAbsent, step.Component,
				"%s is not on the node yet; a run pulls and checks it before the first write", image).
				Hint("stage it now with --pull")
		case i < newImages:
			check.found.Add(lint.Error, model.RuleImagePull, step.Component,
				"%s is not on the node and cannot be pulled: %v", image, err).AtImage(after).
				Hint("check the version and the registry's credentials, or load the image into the runtime by hand")
		default:
			check.found.Add(lint.Error, model.RuleOldImagePull, step.Component,
				"%s, which an undo would need, is not on the node and cannot be pulled: %v", image, err).AtImage(before).
				Hint("load the image into the runtime, or tag the one that runs")
		}
	}
	triesFiles := canTry && edit.HasNewFiles && after.Component().IsKubernetes()
	defer func() { check.reportMissingCopies(step, edit, triesFiles) }()
	if !canTry {
		return check
	}
	var err error
	if triesFiles {
		s.progress.Activityf("having %s try the new files", step.Component)
		check.verdict, err = s.node.TryFiles(ctx, after, edit.After.Files)
	} else {
		s.progress.Activityf("asking the new images about their flags")
		check.verdict, err = s.node.CheckImage(ctx, after)
	}
	if err != nil {
		severity := lint.Error
		if !step.WasUp {
			severity = lint.Warning
		}
		check.found.Add(severity, model.RuleImageNotTried, step.Component,
			"%s could not be asked about its flags: %v", after.Image(), err).
			Hint("see the container runtime's log; to rely on the catalog alone, pass --skip-check %s",
				model.RuleImageNotTried)
	}
	return check
}

// reportMissingCopies says which files an undo could not put back. The trial is then all that protects the pod.
func (c *imageCheck) reportMissingCopies(step *model.StepState, edit planner.Edit, tried bool) {
	if len(edit.NoCopyOf) == 0 || c.verdict.Rejected() {
		return
	}
	severity, outcome := lint.Warning, "the new content cannot be tried first"
	hint := "if the pod fails, only you can put the earlier content back; `kubestep edit --file PATH` keeps it for you"
	switch {
	case tried && c.verdict.Accepted():
		outcome = "a trial run accepts the new content"
	case tried:
		severity, outcome = lint.Error, "a trial run did not show that the new content works"
		hint = "put the earlier content back; to restart the pod all the same, pass --skip-check " +
			string(model.RuleFileNoCopy)
	}
	c.found.Add(severity, model.RuleFileNoCopy, step.Component,
		"%s changed after the pod started, and there is no copy of what it works with; %s",
		strings.Join(edit.NoCopyOf, " and "), outcome).Hint("%s", hint)
}
