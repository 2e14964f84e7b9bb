package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"kubestep/cluster"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// waivers are the rules whose --skip-check says that the loss of an ability is meant.
var waivers = map[cluster.Ability][]lint.Rule{
	cluster.HasSameData:         {editcheck.RuleLosesData},
	cluster.ServesAdministrator: {editcheck.RuleRejectsClients, editcheck.RuleLosesData},
	cluster.ServesKubelet:       {editcheck.RuleRejectsClients, editcheck.RuleLosesData},
	cluster.AcceptsTokens:       {editcheck.RuleRejectsTokens, editcheck.RuleLosesData},
	cluster.ReadsSecrets:        {editcheck.RuleLosesEncryptionKey},
}

// lossGrace is how long a loss must last. An API server that has just started refuses some requests for a moment.
const lossGrace = 3 * time.Second

// ReadBaseline records what works, before the first step of a run that replaces a pod.
// It fails if that cannot be found out, unless the run is a repair.
func (f *Factory) ReadBaseline(ctx context.Context) error {
	record := f.Record
	apiServer, ok := f.manifests().Component(manifest.APIServer)
	if !ok || !slices.Contains(record.Worked, manifest.APIServer) || !record.HasStep((*model.StepState).NeedsProof) {
		return nil
	}
	local := f.local(apiServer)
	if !slices.Contains(record.Watched, apiServer.Name()) {
		local.Server = "" // the kubeconfig's own server has answered instead
	}
	var err error
	record.Baseline, err = f.API.ReadBaseline(ctx, local)
	repairs := record.HasStep(func(s *model.StepState) bool { return s.Pending() && s.InterruptsAPI() && s.IsRepair() })
	if errors.Is(err, cluster.ErrNoAnswer) && !repairs && !slices.Contains(f.Options.Skip, cluster.RuleUnreachable) {
		return fmt.Errorf("what works before the run cannot be recorded: %w", err)
	}
	if err != nil && ctx.Err() == nil {
		f.Progress.Noticef("this did not work before the run, so it is left out of the checks afterwards; the other checks are made:\n%s", model.Indent(err.Error()))
	}
	if record.HasStep(func(s *model.StepState) bool { return s.Action == model.ActionRestore }) {
		// The snapshot may be from before the node or the service account existed.
		record.Baseline.Abilities = slices.DeleteFunc(record.Baseline.Abilities, func(a cluster.Ability) bool {
			return a != cluster.ReadsSecrets
		})
	}
	return nil
}

func (f *Factory) local(apiServer manifest.File) cluster.Local {
	return cluster.Local{
		Server: cluster.ServerURL([]manifest.File{apiServer}), NodeName: f.NodeName,
		KubeletKubeconfig: f.KubeletKubeconfig, Dial: f.Outside.Dial,
	}
}

// A baselineCheck holds one API server to the run's baseline.
type baselineCheck struct {
	*Factory
	apiServer manifest.File
	// lostSince is when the attempts began to find a loss.
	lostSince time.Time
	// administratorRefused says that nothing more can be checked, and that the operator has accepted that.
	administratorRefused bool
}

func (f *Factory) baselineCheck(apiServer manifest.File) *baselineCheck {
	return &baselineCheck{Factory: f, apiServer: apiServer}
}

// apiServerChecks returns what a new API server must pass besides its probes.
func (f *Factory) apiServerChecks(apiServer manifest.File) staticpod.Checks {
	if f.API == nil {
		return staticpod.Checks{}
	}
	return staticpod.Checks{OnceHealthy: f.baselineCheck(apiServer).run,
		IfSlow: f.baselineCheck(apiServer).explainSlowStart}
}

func (c *baselineCheck) waived(ability cluster.Ability) bool {
	return slices.ContainsFunc(waivers[ability], func(rule lint.Rule) bool { return slices.Contains(c.Options.Skip, rule) })
}

// run makes one attempt. Its error is a model.Failure, which is final once a loss has lasted.
func (c *baselineCheck) run(ctx context.Context) error {
	abilities := c.Record.Baseline.Abilities
	errs := make([]error, len(abilities))
	var asking sync.WaitGroup
	for i, ability := range abilities {
		asking.Go(func() { errs[i] = c.API.Confirm(ctx, c.local(c.apiServer), ability, c.Record.Baseline) })
	}
	asking.Wait()

	var unanswered error
	for _, err := range errs {
		loss, lost := errors.AsType[*cluster.LossError](err)
		switch {
		case !lost:
			unanswered = cmp.Or(unanswered, err)
		case !c.waived(loss.Ability):
			return c.failure(loss)
		case loss.Ability == cluster.ServesAdministrator && !c.administratorRefused:
			c.administratorRefused = true
			c.Progress.Noticef("%v; --skip-check accepts that, and only the pods' probes can be checked", loss)
		}
	}
	c.lostSince = time.Time{}
	if unanswered != nil {
		return c.newFailure("the API server does not answer: "+unanswered.Error(), "")
	}
	return nil
}

// explainSlowStart looks for Secrets that the API server cannot decrypt. It would then never become ready.
// It succeeds once the API server tells its administrator that it is ready.
func (c *baselineCheck) explainSlowStart(ctx context.Context) error {
	err := c.API.Confirm(ctx, c.local(c.apiServer), cluster.ReadsSecrets, c.Record.Baseline)
	loss, lost := errors.AsType[*cluster.LossError](err)
	if lost && loss.Ability == cluster.ReadsSecrets && !c.waived(loss.Ability) {
		return c.failure(loss)
	}
	return c.API.CheckReady(ctx, c.local(c.apiServer))
}

func (c *baselineCheck) failure(loss *cluster.LossError) error {
	failure := c.newFailure(loss.Error(),
		fmt.Sprintf("`kubestep lint --explain %[1]s` shows how to make this change safely; to accept that this stops working, pass --skip-check %[1]s",
			waivers[loss.Ability][0]))
	if c.lostSince.IsZero() {
		c.lostSince = time.Now()
	}
	if time.Since(c.lostSince) < lossGrace {
		return failure
	}
	return retry.Final(failure)
}

func (c *baselineCheck) newFailure(reason, hint string) *model.Failure {
	return &model.Failure{File: c.apiServer.Name(), Pod: staticpod.PodName(c.apiServer), Reason: reason, Hint: hint}
}
