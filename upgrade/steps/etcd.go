package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// An etcdStep replaces the local etcd member with the API server paused. While that runs
// without its etcd, the kubelet's calls to it hang and a new pod takes half a minute to start.
type etcdStep struct{ *podStep }

func (s *etcdStep) Traits() engine.Traits {
	traits := s.podStep.Traits()
	traits.Disrupts = s.allExcept([]string{s.state.File})
	if s.state.StartsPod() {
		traits.Pauses = s.namesOf(manifest.APIServer)
	}
	if s.state.PausesClients() {
		traits.PausesClients = s.clients()
	}
	switch state := s.state; {
	case state.Result != model.Done:
	case state.PastNoReturn:
		traits.Irreversible = s.cannotDowngrade(staticpod.Backward(state), "the cluster's version has risen")
	case model.MovesEtcdData(state):
		traits.Irreversible = &model.IrreversibleError{Reason: "etcd's data was moved, and the old data directory does not have the latest writes",
			Hint: fixByEditHint}
	}
	return traits
}

// Check looks at the quorum, the versions and the data directory, unless the member has already been replaced.
func (s *etcdStep) Check(ctx context.Context) error {
	state := s.state
	if s.Pods.InPlace(staticpod.Forward(state)) {
		return nil
	}
	from, to := state.EtcdVersions()
	var timeout time.Duration
	if state.Begun() {
		timeout = peerTimeout // the member may be starting from its interim manifest
	}
	members, err := s.checkMembers(ctx, timeout, func(members etcd.Cluster) []lint.Finding {
		if state.DisarmsAlarm {
			members = members.Without(etcd.NoSpace)
		}
		return etcd.Check(members, from, to)
	})
	if err != nil {
		return err
	}
	local, _ := members.Local()
	state.Revision = max(state.Revision, local.Revision)
	return s.checkData(staticpod.Forward(state), local)
}

func (s *etcdStep) Apply(ctx context.Context) error {
	if state := s.state; state.Phase == model.NotBegun || state.Phase == model.Preparing {
		if err := s.startStandInOnPeers(ctx); err != nil {
			return err
		}
		if access, err := s.access(); err == nil && state.WasUp {
			_ = s.Outside.Etcd.MoveLeader(ctx, access, state.Version) // otherwise etcd chooses as it stops
		}
	}
	return s.replace(ctx, s.guarded(s.forward()))
}

// startStandInOnPeers starts a copy of the API server that does not need this member. The engine removes it.
func (s *etcdStep) startStandInOnPeers(ctx context.Context) error {
	apiServer, ok := s.manifests().Component(manifest.APIServer)
	if !ok || !s.state.StandIn || s.stopRedirect != nil {
		return nil
	}
	if err := s.Pods.Recorder.Advance(s.state, model.Preparing); err != nil {
		return err
	}
	err := s.startStandIn(ctx, apiServer, apiServer, s.state.StandInEtcd...)
	if failure, ok := errors.AsType[*model.Failure](err); ok && failure.File == "" {
		err = &standInError{err} // it runs a manifest that works
	}
	return s.withoutOptionalStandIn(ctx, s.state, err)
}

func (s *etcdStep) Verify(ctx context.Context) error {
	state := s.state
	if err := s.verify(ctx, s.guarded(staticpod.Forward(state))); err != nil {
		return err
	}
	if access, err := s.access(); err == nil && state.Minors() > 0 {
		// Without an answer, an undo asks again.
		readable, _, err := s.Outside.Etcd.CanDowngrade(ctx, access, state.Before.Version())
		state.PastNoReturn = err == nil && !readable
	}
	return nil
}

func (s *etcdStep) Undo(ctx context.Context) error {
	if err := s.checkUndo(); err != nil {
		return err
	}
	back := s.guarded(s.backward())
	if err := s.replace(ctx, back); err != nil {
		return err
	}
	return s.afterUndo(s.verify(ctx, back))
}

func (s *etcdStep) replace(ctx context.Context, r staticpod.Replacement) error {
	if s.Pods.InPlace(r) || r.To.Data == nil {
		return s.Pods.Replace(ctx, r)
	}
	if err := s.checkDataUsable(ctx, r); err != nil {
		return err
	}
	if err := s.Pods.Begin(r); err != nil {
		return err
	}
	if r.KeepsPod {
		return s.Pods.WriteNew(ctx, r)
	}
	if err := s.pauseAPIServer(ctx, r); err != nil {
		return err
	}
	if err := s.Pods.StopOld(ctx, r); err != nil {
		return err
	}
	if s.toOlderMinor(r) || model.MovesEtcdData(s.state) {
		// A running etcd can still raise the cluster version, or write to the old directory. So ask again once it cannot.
		if err := s.Pods.StopContainers(ctx, r); err != nil {
			return err
		}
		if err := s.checkDataUsable(ctx, r); err != nil {
			return err
		}
	}
	return s.Pods.WriteNew(ctx, r)
}

func (s *etcdStep) verify(ctx context.Context, r staticpod.Replacement) error {
	access, err := etcd.Local(r.To)
	if err != nil {
		return s.Pods.Verify(ctx, r, staticpod.Checks{})
	}
	disarm := func(ctx context.Context) error {
		if !s.state.DisarmsAlarm || r.Undo {
			return nil
		}
		return s.Outside.Etcd.DisarmNoSpace(ctx, access)
	}
	return s.Pods.Verify(ctx, r, staticpod.Checks{
		IfSlow: disarm, // a probe of /health fails while there is an alarm
		OnceHealthy: func(ctx context.Context) error {
			return cmp.Or(disarm(ctx), s.Outside.Etcd.Rejoined(ctx, access, r.To.Version(), s.state.Revision))
		},
	})
}

func (s *etcdStep) pauseAPIServer(ctx context.Context, r staticpod.Replacement) error {
	apiServer, ok := s.manifests().Component(manifest.APIServer)
	if !ok {
		return nil
	}
	s.removeUnusedStandIn(ctx) // etcd would wait for its connections to close
	if err := s.pauseClients(ctx, r, s.Traits().PausesClients); err != nil {
		return err
	}
	return s.Pods.Pause(ctx, r, apiServer, !s.state.WasUp)
}

// guarded adds the quorum check to a replacement, and allows only interim manifests that can use the data.
func (s *etcdStep) guarded(r staticpod.Replacement) staticpod.Replacement {
	r.MayStop = func(ctx context.Context) error { return s.checkQuorum(ctx, r) }
	switch newerMayHaveRun := s.state.Wrote && s.state.Minors() > 0; {
	case s.toOlderMinor(r):
		r.InterimBases = []manifest.File{r.From}
	case newerMayHaveRun:
		r.InterimBases = []manifest.File{r.To}
	}
	if model.MovesEtcdData(s.state) {
		r.InterimBases = slices.DeleteFunc(r.InterimBases, func(file manifest.File) bool {
			access, _ := etcd.Local(file)
			return !s.Outside.Etcd.Data.HasData(access.Member)
		})
	}
	return r
}

func (s *etcdStep) toOlderMinor(r staticpod.Replacement) bool {
	if r.Undo {
		return s.state.Wrote && s.state.Minors() > 0
	}
	return s.state.Minors() < 0
}

// checkQuorum fails unless the cluster keeps its quorum without the local member.
// An undo may also go ahead if there is no quorum to lose.
func (s *etcdStep) checkQuorum(ctx context.Context, r staticpod.Replacement) error {
	members, err := s.checkMembers(ctx, peerTimeout, etcd.CheckQuorum)
	slog.Debug("checked etcd's quorum before stopping the member", "allowed", err == nil, "hasQuorum", members.HasQuorum())
	if err == nil || !r.Undo || ctx.Err() != nil {
		return err
	}
	// The failed manifest may be what keeps the members from answering.
	if access, accessErr := etcd.Local(r.To); accessErr == nil && !members.HasQuorum() {
		members, _ = s.Outside.Etcd.Inspect(ctx, access)
		err = model.FirstError(etcd.CheckQuorum(members), nil)
	}
	known := len(members.Members) > 0 || s.Record.OnlyAPIServer
	if err == nil || known && !members.HasQuorum() {
		return nil
	}
	return irreversible(err, "bring the other members back, then run `kubestep rollback`")
}

// checkMembers repeats a check of the cluster until it finds no error, for at most the timeout.
func (s *etcdStep) checkMembers(
	ctx context.Context, timeout time.Duration, check func(etcd.Cluster) []lint.Finding,
) (etcd.Cluster, error) {
	access, err := s.access()
	if err != nil {
		return etcd.Cluster{}, nil // the plan was refused for that, unless the operator skipped the check
	}
	var members etcd.Cluster
	err = retry.For(ctx, timeout, func(context.Context) error {
		// The timeout ends the attempts, and must not cut one short.
		members, _ = s.Outside.Etcd.Inspect(ctx, access)
		err := model.FirstError(check(members), s.Options.Skip)
		if err != nil && timeout > 0 {
			s.Progress.Activityf("waiting for etcd's members to be healthy")
		}
		return err
	})
	return members, err
}

// access reaches the member by the manifest on disk or, if that is broken or missing, by one of the step's.
func (s *etcdStep) access() (access etcd.Access, err error) {
	onDisk, _ := s.manifests().Named(s.state.File)
	for _, file := range []manifest.File{onDisk, s.state.Before, s.state.After} {
		if file.Pod == nil {
			continue
		}
		if access, err = etcd.Local(file); err == nil {
			return access, nil
		}
	}
	return access, errors.Join(err, errors.New("no manifest says how to reach etcd"))
}

// checkDataUsable fails unless the manifest that a replacement writes finds the member's latest data, and can read it.
func (s *etcdStep) checkDataUsable(ctx context.Context, r staticpod.Replacement) error {
	if r.KeepsPod {
		return nil
	}
	var local etcd.Member
	access, err := s.access()
	if err == nil && model.MovesEtcdData(s.state) {
		members, _ := s.Outside.Etcd.Inspect(ctx, access)
		local, _ = members.Local()
	}
	if dataErr := s.checkData(r, local); dataErr != nil {
		return irreversible(dataErr, fixByEditHint)
	}
	if !s.toOlderMinor(r) {
		return nil
	}
	readable, why := false, ""
	if err == nil {
		readable, why, err = s.Outside.Etcd.CanDowngrade(ctx, access, r.To.Version())
	}
	if err != nil {
		readable, why = false, err.Error()
	}
	slog.Debug("checked whether the older etcd can read the data", "readable", readable, "why", why)
	if readable {
		return nil
	}
	return s.cannotDowngrade(r, why)
}

func (s *etcdStep) cannotDowngrade(r staticpod.Replacement, why string) *model.IrreversibleError {
	return &model.IrreversibleError{
		Reason: fmt.Sprintf("etcd stays at %s, because %s may be unable to read the data: %s", r.From.Version(),
			r.To.Version(), why),
		Hint: model.EtcdRecoveryHint(s.state),
	}
}

func (s *etcdStep) checkData(r staticpod.Replacement, local etcd.Member) error {
	if r.To.Data == nil {
		return nil
	}
	return model.FirstError(s.Outside.Etcd.Data.Check(r.From, r.To, local), nil)
}

func irreversible(cause error, hint string) error {
	return &model.IrreversibleError{Reason: cause.Error(), Hint: hint}
}
