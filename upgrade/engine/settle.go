package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/internal/retry"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// clusterProofTimeout is how long a cluster whose pods are healthy gets to show that it works.
const clusterProofTimeout = time.Minute

// checkEarlierPods probes the pods of the steps that have not settled, before another step begins.
func (e *engine) checkEarlierPods(ctx context.Context, next step) error {
	if slices.ContainsFunc(e.scratch.paused, func(name string) bool { return !e.isPausedClient(name) }) {
		return nil // the previous step has only just been verified
	}
	var names []string
	for _, s := range e.steps[e.scratch.settled:] {
		if traits := s.Traits(); s.state.Result == model.Done {
			names = append(append(names, traits.Manifest), traits.Pauses...)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == next.Traits().Manifest || slices.Contains(e.scratch.paused, name)
	})
	return e.Pods.WaitStable(ctx, names, 0, e.stopRequested)
}

// settle waits until every pod has stayed healthy for --settle, and the cluster is seen to work.
func (e *engine) settle(ctx context.Context) error {
	if !e.scratch.needsSettle {
		return nil
	}
	e.startClusterProof(ctx)
	if e.Options.Settle > 0 {
		e.Progress.Activityf("settling: every pod must stay healthy for %s", e.Options.Settle)
	}
	// Busy clients first get time to leave a stand-in. Its watches move to the real pod when it exits, which with the
	// default settle time is soon enough for a failure under that load to be seen.
	standInStops := time.Now().Add(e.Options.Settle / 4)
	betweenProbes := func() (stop bool) {
		if e.Options.Settle > 0 && time.Now().After(standInStops) {
			e.Steps.StopStandIn()
		}
		return e.stopRequested()
	}
	if err := e.Pods.WaitStable(ctx, e.Pods.Names(), e.Options.Settle, betweenProbes); err != nil {
		return err
	}
	if err := e.awaitClusterProof(ctx); err != nil {
		return err
	}
	// A pod that exits as the stand-in's last clients come back has not settled.
	e.Steps.RemoveStandIn(ctx)
	if _, err := e.Pods.Observe(ctx); err != nil {
		return err
	}
	e.scratch.needsSettle = false
	e.scratch.settled = slices.Index(e.record.Steps, e.record.LastBegun()) + 1
	return nil
}

// proveClusterEarly lets the cluster's proof run alongside the verification of the last pod before a settle.
func (e *engine) proveClusterEarly(ctx context.Context, s step) {
	later := e.steps[slices.Index(e.record.Steps, s.state)+1:]
	next := slices.IndexFunc(later, func(s step) bool { return s.state.Pending() })
	if s.state.StartsPod() && len(s.Traits().Disrupts) == 0 && (next < 0 || later[next].Traits().SettleFirst) {
		e.startClusterProof(ctx)
	}
}

func (e *engine) startClusterProof(ctx context.Context) {
	if e.scratch.clusterProof != nil {
		return
	}
	if proof := e.Steps.ClusterProof(ctx); proof != nil {
		e.scratch.clusterProof = retry.Start(ctx, proof)
	}
}

func (e *engine) stopClusterProof() {
	_ = e.scratch.clusterProof.Stop()
	e.scratch.clusterProof = nil
}

func (e *engine) awaitClusterProof(ctx context.Context) error {
	proof := e.scratch.clusterProof
	if proof == nil {
		return nil
	}
	for start := time.Now(); time.Since(start) < clusterProofTimeout; {
		if ended, _ := proof.Result(); ended {
			break
		}
		e.Progress.Activityf("checking that the cluster accepts a write and has leaders")
		if _, err := e.Pods.Observe(ctx); err != nil {
			return err
		}
		if e.stopRequested() {
			return model.ErrStopped
		}
		e.Pods.Node.Wait(ctx, staticpod.ProbeInterval/2)
	}
	err := proof.Stop()
	if failure, ok := errors.AsType[*model.Failure](err); ok {
		failure.Reason = fmt.Sprintf("the pods are healthy, but the cluster does not work: %s", failure.Reason)
	}
	return err
}
