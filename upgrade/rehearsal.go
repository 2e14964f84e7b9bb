package upgrade

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/rehearsal"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
	"kubestep/upgrade/store"
)

// Rehearsal is what a plan's rehearsals have shown.
type Rehearsal struct {
	Result  rehearsal.Outcome `json:"result"`
	Seconds float64           `json:"seconds"`
	// ResourcesListed and OutageSeconds are set by a rehearsal on the cluster's data.
	ResourcesListed int     `json:"resourcesListed,omitempty"`
	OutageSeconds   float64 `json:"outageSeconds,omitempty"`
}

// rehearse runs each state that the plan takes the control plane to. It returns the findings with its own added.
func (s *Session) rehearse(
	ctx context.Context, facts *planner.Facts, plan *planner.Plan, found model.Findings,
) (model.Findings, Rehearsal) {
	var summary Rehearsal
	var worked []rehearsal.Verdict
	start := time.Now()
	found = rulebook.Skip(found, s.opts.Skip) // an error that is skipped must not stand for the rehearsal's own
	requests := s.rehearsalsOf(facts, plan, found)
	for i, request := range requests {
		s.progress.Activityf("rehearsing the new control plane")
		if request.Data != nil {
			s.progress.Activityf("rehearsing on a copy of the cluster's data")
		}
		verdict, err := s.node.Rehearse(ctx, request)
		if err != nil {
			found, summary.Result = append(found, notTried(plan, request, err)...), rehearsal.NotMade
			break
		}
		// A finding does not say which state it is about, so every state must have passed.
		if isLastState := i == len(requests)-1 || requests[i+1].Data != nil; isLastState && request.Data == nil {
			found = verdict.Disprove(found)
		}
		found, worked = verdict.Report(found), append(worked, verdict)
		if summary.Result == rehearsal.NotMade || verdict.Outcome != rehearsal.Remembered {
			summary.Result = cmp.Or(verdict.Outcome, summary.Result)
		}
		if verdict.Outcome == rehearsal.Failed || verdict.Outcome == rehearsal.Inconclusive {
			break
		}
		if request.Data != nil && verdict.Outcome == rehearsal.Passed {
			summary.ResourcesListed, summary.OutageSeconds = verdict.Listed, seconds(s.expectedOutage(plan, verdict))
		}
	}
	summary.Seconds = seconds(time.Since(start))
	if refused := lint.HasError(rulebook.Skip(found, s.opts.Skip)); !refused || summary.Result != rehearsal.Failed {
		found = append(found, missingCopies(plan, worked, refused)...)
	}
	return found, summary
}

func seconds(d time.Duration) float64 { return d.Round(100 * time.Millisecond).Seconds() }

func notTried(plan *planner.Plan, request rehearsal.Request, err error) (found model.Findings) {
	severity, what := lint.Error, "the rehearsal"
	if plan.Record.HasStep(func(s *model.StepState) bool { return s.Pending() && s.IsRepair() }) {
		severity = lint.Warning
	}
	if request.Data != nil {
		what = "the rehearsal on the cluster's data"
	}
	found.Add(severity, model.RuleImageNotTried, model.AboutKubestep, "%s could not be made: %v", what, err).
		Hint("fix that; or, to rely on lint and on the undo alone, pass --skip-check %s", model.RuleImageNotTried)
	return found
}

// rehearsalsOf returns nothing for a plan that is refused whatever a rehearsal would show.
func (s *Session) rehearsalsOf(facts *planner.Facts, plan *planner.Plan, found model.Findings) []rehearsal.Request {
	base := rehearsal.Request{Passes: store.Rehearsals{Store: s.store}, Timeout: s.opts.Timeout}
	for _, f := range found {
		if f.Severity == lint.Error && !rehearsal.CanDisprove(f) {
			return nil
		} else if f.Severity == lint.Error {
			base.Explained = append(base.Explained, f.File)
		}
	}
	renews := plan.Record.HasStep(func(s *model.StepState) bool { return s.Action == model.ActionRenewCerts && s.Pending() })
	switch kind := plan.Record.Kind; {
	case s.opts.NoRehearsal, kind == model.KindRestore, kind == model.KindRenewCerts:
		return nil
	case renews && plan.BeginsWithRepair: // the certificates that the pods will work with do not exist yet
		return nil
	case plan.Record.ID != "" && base.Explained == nil: // a resumed run had its rehearsal, and the API may be down now
		return nil
	}
	base.Working = workingPods(facts, plan)
	requests := statesOf(facts, plan, base)
	if len(requests) > 0 && s.wantsData(plan) {
		requests = append(requests, s.dataRehearsal(facts, requests))
	}
	return requests
}

// podOnDisk returns a manifest with its files as they are on the node now.
func podOnDisk(facts *planner.Facts, file manifest.File) rehearsal.Pod {
	read := func(path string) []byte { return facts.ReadFile(path).Data }
	return rehearsal.Pod(editcheck.NewSide(file, lint.Inputs(file, facts.Host), read))
}

// workingPods returns the control plane as far as it is known to work.
func workingPods(facts *planner.Facts, plan *planner.Plan) (pods []rehearsal.Pod) {
	for _, file := range facts.Manifests {
		var edit planner.Edit
		if i := slices.IndexFunc(plan.Unstarted, func(s *model.StepState) bool {
			return s.File == file.Name() && s.StartsPod()
		}); i >= 0 {
			edit = plan.Edits[plan.Unstarted[i]]
		}
		switch health := facts.Health[file.Name()]; {
		case edit.KnownGood != nil && edit.KnownGood.Pod != nil:
			pods = append(pods, rehearsal.Pod(*edit.KnownGood))
		case !health.Up || !health.Current || len(edit.NoCopyOf) > 0:
		case edit.Before.Pod != nil:
			pods = append(pods, rehearsal.Pod(edit.Before))
		default:
			pods = append(pods, podOnDisk(facts, file))
		}
	}
	return slices.DeleteFunc(pods, func(pod rehearsal.Pod) bool { return !pod.Component().IsControlPlane() })
}

// statesOf returns the control plane at the end of the plan, and before each step that changes a manifest a second time.
func statesOf(facts *planner.Facts, plan *planner.Plan, base rehearsal.Request) (requests []rehearsal.Request) {
	pods := map[string]rehearsal.Pod{}
	for _, file := range facts.Manifests {
		// A controller manager or scheduler that is down, and stays as it is, would only keep the rest from their turn.
		isClient := file.Component() == manifest.ControllerManager || file.Component() == manifest.Scheduler
		if file.Component().IsControlPlane() && (!isClient || facts.Health[file.Name()].Up) {
			pods[file.Name()] = podOnDisk(facts, file)
		}
	}
	var changed []string
	addState := func(wanted func(rehearsal.Pod) bool) {
		request := base
		request.Changed, changed = changed, nil
		for _, name := range slices.Sorted(maps.Keys(pods)) {
			if wanted(pods[name]) {
				request.Pods = append(request.Pods, pods[name])
			}
		}
		requests = append(requests, request)
	}
	for _, step := range slices.Concat(plan.Record.Steps, plan.EtcdRoute.Later) {
		switch {
		case step.Action == model.ActionRemove:
			delete(pods, step.File)
		case step.Pending() && step.StartsPod() && step.After.Component().IsControlPlane():
			if slices.Contains(changed, step.File) && !model.SameContent(pods[step.File].File, step.After) {
				onlyEtcd := len(changed) == 1 && step.Component == manifest.Etcd
				addState(func(pod rehearsal.Pod) bool { return !onlyEtcd || pod.Name() == step.File })
			}
			changed = append(changed, step.File)
			if edit, ok := plan.Edits[step]; ok {
				pods[step.File] = rehearsal.Pod(edit.After)
			} else {
				pods[step.File] = podOnDisk(facts, step.After)
			}
		}
	}
	if changed != nil {
		addState(func(rehearsal.Pod) bool { return true })
	}
	return requests
}

// missingCopies says which files an undo could not put back. The rehearsal is then all that protects the pod.
func missingCopies(plan *planner.Plan, verdicts []rehearsal.Verdict, refused bool) (found model.Findings) {
	for _, step := range plan.Unstarted {
		files := plan.Edits[step].NoCopyOf
		if len(files) == 0 {
			continue
		}
		severity, outcome := lint.Warning, "the new content has not been rehearsed"
		hint := "if the pod fails, only you can put the earlier content back; `kubestep edit --file PATH` keeps it for you"
		switch {
		case slices.ContainsFunc(verdicts, func(v rehearsal.Verdict) bool { return v.Accepts(step.File) }):
			outcome = "the new content works in the rehearsal"
		case len(verdicts) > 0 && step.After.Component().IsControlPlane() && !refused:
			severity, outcome = lint.Error, "the rehearsal did not show that the new content works"
			hint = "put the earlier content back; to restart the pod anyway, pass --skip-check " +
				string(model.RuleFileNoCopy)
		}
		found.Add(severity, model.RuleFileNoCopy, step.Component,
			"%s changed after the pod started, and kubestep has no backup of the earlier content; %s",
			strings.Join(files, " and "), outcome).Hint("%s", hint)
	}
	return found
}
