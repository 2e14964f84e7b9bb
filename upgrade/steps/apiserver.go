package steps

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// An apiServerStep replaces this node's API server.
type apiServerStep struct {
	*podStep
	// ranUnwatched says that the run was interrupted with the new manifest in place, long enough ago for the pod
	// to have served.
	ranUnwatched bool
}

func newAPIServerStep(pod *podStep) *apiServerStep {
	inPlace := pod.Pods.InPlace(staticpod.Forward(pod.state))
	return &apiServerStep{podStep: pod, ranUnwatched: inPlace && time.Since(pod.state.Since) > pod.Options.Timeout}
}

func (s *apiServerStep) Traits() engine.Traits {
	state, traits := s.state, s.podStep.Traits()
	traits.DependsOn = s.namesOf(manifest.Etcd)
	// A leader that cannot renew its lease for 10 s exits, as it should. So may any other client.
	traits.Disrupts = s.allExcept(append(traits.DependsOn, state.File))

	if state.PausesClients() || s.lostStandIn() || s.restartsClientsInUndo() {
		traits.PausesClients = s.clients()
	}

	// A stand-in has been proved, and has served, before the real pod's manifest is written.
	onDisk, _ := s.manifests().Named(state.File)
	standInServed := state.StandIn && !state.EarlierStandIn && model.SameContent(onDisk, state.After)
	hasServed := state.Result == model.Done || s.ranUnwatched || standInServed
	if traits.Irreversible == nil && state.Minors() != 0 && hasServed {
		traits.Irreversible = &model.IrreversibleError{
			Reason: "it may have stored objects at its new minor",
			Hint:   fixByEditHint + "; to go back a minor, run `kubestep rollback --allow-minor-downgrade`",
		}
	}
	return traits
}

// Check refuses to stop an API server that is serving while another node's is down.
func (s *apiServerStep) Check(ctx context.Context) error {
	state := s.state
	if err := s.podStep.Check(ctx); err != nil {
		return err
	}
	if state.Repairs || s.Pods.InPlace(staticpod.Forward(state)) {
		return nil
	}
	return s.checkPeers(ctx, state.Before)
}

func (s *podStep) checkPeers(ctx context.Context, apiServer manifest.File) error {
	if s.Record.OnlyAPIServer {
		return nil
	}
	if s.API == nil || slices.Contains(s.Options.Skip, cluster.RuleUnreachable) {
		return nil // the plan was refused for that, unless it is a repair or the operator skipped the check
	}
	return retry.For(ctx, peerTimeout, func(context.Context) error {
		// The timeout ends the attempts, and must not cut one short.
		if !s.Pods.Serves(ctx, apiServer) {
			return nil
		}
		inventory, err := s.API.Inventory(ctx)
		if err != nil {
			return fmt.Errorf("the other nodes' API servers cannot be checked: %w", err)
		}
		return model.FirstError(inventory.PeerFindings(s.NodeName), s.Options.Skip)
	})
}

// lostStandIn is true if the run was interrupted during the replacement, which ended the stand-in's service.
func (s *apiServerStep) lostStandIn() bool {
	return s.state.StandIn && s.stopRedirect == nil && (s.state.Phase == model.Stopping || s.state.Phase == model.Starting)
}

// restartsClientsInUndo is true after an outage from which the clients would take up to a minute to recover.
func (s *apiServerStep) restartsClientsInUndo() bool {
	return s.state.Undoing() && s.state.Wrote && s.state.WasUp && s.stopRedirect == nil
}

func (s *apiServerStep) Apply(ctx context.Context) error {
	r := s.forward()
	if s.stopRedirect != nil {
		r.StartDelay, r.StandIn = s.state.StartDelay, s.standIn
	}
	clients := s.Traits().PausesClients
	if len(clients) > 0 && !s.Pods.InPlace(r) {
		if err := s.Pods.Begin(r); err != nil {
			return err
		}
	}
	if !s.Pods.InPlace(r) || s.lostStandIn() {
		if err := s.pauseClients(ctx, r, clients); err != nil {
			return err
		}
	}
	return s.Pods.Replace(ctx, r)
}

// Undo refuses to go back to an encryption configuration that cannot read what the new API server has stored.
func (s *apiServerStep) Undo(ctx context.Context) error {
	if err := cmp.Or(s.checkOldKeys(ctx), s.checkUndo()); err != nil {
		return err
	}
	back := s.backward()
	if s.changedEncryption() {
		// It can store another object until it has stopped, so etcd is asked again then.
		back.InterimBases = []manifest.File{back.From}
		back.BeforeStart = func() error {
			if err := s.checkOldKeys(ctx); err != nil {
				return err
			}
			return s.putFilesBack()
		}
	}
	if err := s.Pods.Replace(ctx, back); err != nil {
		return err
	}
	if s.restartsClientsInUndo() {
		_ = s.pauseClients(ctx, back, s.clients()) // they also recover by themselves
	}
	return s.afterUndo(s.verify(ctx, back))
}

// sides returns the manifest and its files as an undo would leave them, and as the step has.
func (s *apiServerStep) sides() (old, changed editcheck.Side) {
	state := s.state
	side := func(file manifest.File, content func(model.FileChange) []byte) editcheck.Side {
		return editcheck.NewSide(file, lint.Inputs(file, s.Outside.Host), func(path string) []byte {
			i := slices.IndexFunc(state.Files, func(c model.FileChange) bool { return c.Path == path && c.Before != nil })
			if i >= 0 {
				return content(state.Files[i])
			}
			return s.Outside.ReadFile(path).Data
		})
	}
	return side(state.Before, func(c model.FileChange) []byte { return c.Before }),
		side(state.After, func(c model.FileChange) []byte { return c.After })
}

// changedEncryption reports whether an API server may have run with a new encryption configuration, and still may.
func (s *apiServerStep) changedEncryption() bool {
	old, changed := s.sides()
	return s.state.Wrote && editcheck.NeedsStored(changed, old) && !s.Pods.InPlace(staticpod.Backward(s.state))
}

func (s *apiServerStep) checkOldKeys(ctx context.Context) error {
	state := s.state
	old, _ := s.sides()
	access, err := etcd.External(state.After)
	if err != nil || !s.changedEncryption() {
		return nil
	}
	stored, err := s.Outside.Etcd.ReadStored(ctx, access, editcheck.EtcdPrefix(state.After))
	if err != nil {
		return nil // the undo loses no key, and its own proof reads the Secrets
	}
	if lost := editcheck.Unreadable(old, stored); len(lost) > 0 {
		return &model.IrreversibleError{Reason: "with the earlier encryption configuration, " + lost[0],
			Hint: fixByEditHint}
	}
	return nil
}

// APIServes implements engine.StepFactory.
func (f *Factory) APIServes(ctx context.Context) bool {
	apiServer, _ := f.manifests().Component(manifest.APIServer)
	return f.Pods.Dir.Equals(apiServer) && f.Pods.Serves(ctx, apiServer)
}

// MayStopSooner reports whether an API server is the only one, has no stand-in, and has no slow request in flight.
// One that is slow to answer, or does not say, counts as busy.
func (f *Factory) MayStopSooner(ctx context.Context, apiServer manifest.File) bool {
	hasStandIn := f.Record.HasStep(func(s *model.StepState) bool { return s.InProgress() && s.StandIn })
	if f.API == nil || !f.Record.OnlyAPIServer || hasStandIn {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, model.SlowRequest)
	defer cancel()
	oldest, err := f.API.OldestRequest(ctx, f.local(apiServer))
	slog.Debug("asked the API server about its requests in flight", "oldest", oldest, "error", err)
	return err == nil && oldest < model.SlowRequest
}

// peerTimeout is how long the other nodes get to become healthy once a run has begun, as after an election.
const peerTimeout = 30 * time.Second
