package upgrade

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
	"kubestep/upgrade/steps"
)

// stageImages makes sure that every image is on the node. It reports whether all the new ones are.
func (s *Session) stageImages(
	ctx context.Context, plan *planner.Plan, earlier model.Findings,
) (found model.Findings, present bool) {
	pull := s.mayPull(earlier)
	starting := slices.DeleteFunc(slices.Concat(plan.Unstarted, plan.EtcdRoute.Later),
		func(step *model.StepState) bool { return !step.StartsPod() && step.Action != model.ActionAddon })
	ofStep, absent := make([]model.Findings, len(starting)), make([]bool, len(starting))
	var staging sync.WaitGroup
	var images []manifest.Image
	for i, step := range starting {
		images = append(images, step.After.Images()...)
		staging.Go(func() { ofStep[i], absent[i] = s.stageImagesOf(ctx, step, pull) })
	}
	staging.Wait()
	return slices.Concat(s.node.ImageRisks(ctx, images), slices.Concat(ofStep...)), !slices.Contains(absent, true)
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

func (s *Session) stageImagesOf(
	ctx context.Context, step *model.StepState, pull bool,
) (found model.Findings, absent bool) {
	before, after := step.Before, step.After
	images := after.Images()
	if step.Action == model.ActionAddon {
		images = []manifest.Image{manifest.Image(step.To)} // the other nodes pull it during the rollout
	}
	newImages := len(images)
	if step.WasUp {
		listed := func(image manifest.Image) bool { return slices.Contains(images, image) }
		images = append(images, slices.DeleteFunc(before.Images(), listed)...)
	}
	for i, image := range images {
		present, err := steps.StageImage(ctx, s.node, s.progress, image, pull)
		absent = absent || !present && image == after.Image()
		switch {
		case present:
		case err == nil:
			found.Add(lint.Info, model.RuleImageAbsent, step.Component,
				"%s is not on the node yet; a run pulls it, and rehearses with it before the first write", image).
				Hint("do both now with --pull")
		case i < newImages:
			found.Add(lint.Error, model.RuleImagePull, step.Component,
				"%s is not on the node and cannot be pulled: %v", image, err).AtImage(after).
				Hint("check the version and the registry's credentials, or load the image into the runtime by hand")
		default:
			found.Add(lint.Error, model.RuleOldImagePull, step.Component,
				"%s, which an undo would need, is not on the node and cannot be pulled: %v", image, err).AtImage(before).
				Hint("load the image into the runtime, or tag the one that runs")
		}
	}
	return found, absent
}
