package steps

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// ClusterProof returns the check that the baseline still holds, that the API takes a write, and that both leaders
// renew their leases. It returns nil on a node that has no API server, such as one that runs only etcd.
func (f *Factory) ClusterProof(ctx context.Context) func(context.Context) error {
	apiServer, ok := f.manifests().Component(manifest.APIServer)
	if f.API == nil || !ok && len(f.Record.Worked) == 0 && len(f.namesOf(elected...)) == 0 {
		return nil
	}
	elections, baseline := f.elections(ctx), f.baselineCheck(apiServer)
	files := f.manifests()
	var renewed []cluster.Certificate
	for _, state := range f.Record.Steps {
		if state.Action == model.ActionRenewCerts && state.Result == model.Done {
			renewed = f.renewedBy(state)
		}
	}
	return func(ctx context.Context) error {
		if err := baseline.run(ctx); err != nil || baseline.administratorRefused {
			return err
		}
		_, err := f.API.Prove(ctx, elections...)
		if proofErr, ok := errors.AsType[*cluster.ProofError](err); ok {
			return f.blameFor(proofErr, files)
		} else if err != nil {
			return err
		}
		return f.checkServedCertificates(ctx, files, renewed)
	}
}

var elected = []manifest.Component{manifest.ControllerManager, manifest.Scheduler}

// elections returns those that must have a leader, and frees the leases that dead leaders have left.
func (f *Factory) elections(ctx context.Context) []cluster.Election {
	interruptedAPI := f.Record.HasStep(func(s *model.StepState) bool { return s.Result == model.Done && s.InterruptsAPI() })
	var elections []cluster.Election
	for _, component := range elected {
		file, ok := f.manifests().Component(component)
		if !ok {
			// Without a manifest here, only its lease shows that the cluster has such a component.
			election := cluster.DefaultElection(component)
			if leader, err := f.API.Leader(ctx, election); err != nil || !leader.Renewed.IsZero() {
				elections = append(elections, election)
			}
			continue
		}
		elections = append(elections, cluster.ElectionOf(file))
		kept := f.Record.HasStep(func(s *model.StepState) bool { return s.Component == component && s.KeepsLease && s.Pending() })
		if interruptedAPI && !kept {
			f.freeLease(ctx, file)
		}
	}
	return elections
}

// blameFor returns a Failure for a component that worked before the run, or whose step should have repaired it.
func (f *Factory) blameFor(err *cluster.ProofError, files model.Manifests) error {
	lost := slices.DeleteFunc(slices.Clone(err.Components), func(c manifest.Component) bool {
		return !slices.Contains(f.Record.Worked, c)
	})
	if len(lost) == 0 {
		return &model.BrokenError{Reason: "the cluster still does not work: " + err.Error(), Hint: stillDownHint}
	}
	component := lost[0]
	if len(lost) > 1 {
		component = manifest.APIServer // it is what the leaders have in common
	}
	file, ok := files.Component(component)
	if !ok {
		return &model.BrokenError{Reason: "the cluster does not work: " + err.Error(),
			Hint: "run `kubestep doctor` on the nodes that run " + string(component)}
	}
	return &model.Failure{File: file.Name(), Pod: staticpod.PodName(file), Reason: err.Error()}
}

const stillDownHint = "the steps have not been undone; run `kubestep doctor` to see what else is wrong, and how to repair it"

// CheckUntouchedPods looks at the control-plane pods that were down before the run and have had no step.
func (f *Factory) CheckUntouchedPods(ctx context.Context) error {
	if !f.Record.HasStep(func(s *model.StepState) bool { return s.Result == model.Done && s.StartsPod() }) {
		return nil
	}
	// The repair of the API may have let the others come back, once the kubelet has stopped backing off.
	var patience time.Duration
	if f.Record.HasStep(func(s *model.StepState) bool { return s.InterruptsAPI() && s.IsRepair() }) {
		patience = 30 * time.Second
	}
	return retry.For(ctx, patience, func(context.Context) error {
		var down []string
		for _, component := range manifest.Components() {
			file, err := f.manifests().Locate(component)
			if err == nil && !slices.Contains(f.Pods.Names(), file.Name()) && !f.Pods.Serves(ctx, file) {
				down = append(down, string(component))
			}
		}
		if len(down) == 0 {
			return nil
		}
		f.Progress.Activityf("waiting for %s, which was down before the run", strings.Join(down, " and "))
		return &model.BrokenError{Reason: "this is still down on the node: " + strings.Join(down, ", "),
			Hint: stillDownHint}
	})
}
