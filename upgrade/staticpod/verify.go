package staticpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// StableTime is how long a new pod must pass its probes without a restart.
const StableTime = 2 * time.Second

// Checks are what a new pod must pass besides its probes. Either may be nil. Each is repeated until it
// succeeds or its error is retry.Final, which fails the pod.
type Checks struct {
	// OnceHealthy begins when the pod passes its probes, and must succeed.
	OnceHealthy func(context.Context) error
	// IfSlow begins when the pod has run for slowStart without passing them. It may find that it never will.
	// It succeeds once the pod is known to have finished starting.
	IfSlow func(context.Context) error
}

const slowStart = 5 * time.Second

// Verify waits until a replacement's new pod is healthy and has passed the checks.
// The pod is then monitored. If the manifest was deleted, it waits until the pod has gone.
func (p *Replacer) Verify(ctx context.Context, r Replacement, checks Checks) error {
	switch {
	case r.To.Data == nil:
		return p.AwaitRemoval(ctx, r)
	case r.To.Pod == nil:
		return fmt.Errorf("the earlier manifest was put back, but it cannot be parsed: %w", r.To.Err)
	}
	o, err := p.Look(ctx)
	if err != nil {
		return err
	}
	goal := p.goal(ctx, r.To)
	// The run may have been interrupted, and a container that a reboot or a signal ended has not crashed.
	interrupted := containerIDs(o, goal.Pod, func(_ watch.Pod, c watch.Container) bool { return c.Exited && !Crashed(c) })
	goal.Stale, goal.Since = slices.Concat(r.State.Stale, interrupted), r.State.Since
	// A pod that is known to work gets more restarts: the one from before the step, or a new one found running.
	started := running(o, goal.Pod, func(_ watch.Pod, c watch.Container) bool { return !slices.Contains(goal.Stale, c.ID) })
	goal.TolerateRestarts = r.Undo && r.State.WasUp || len(started) > 0 &&
		!slices.ContainsFunc(o.Containers(goal.Pod), Crashed)
	return p.prove(ctx, r, goal, checks)
}

// VerifyUnchanged waits until a pod whose manifest stays as it is has become healthy again, and then monitors it.
func (p *Replacer) VerifyUnchanged(ctx context.Context, file manifest.File) error {
	return p.VerifyWith(ctx, file, Checks{})
}

// VerifyWith is VerifyUnchanged with further checks.
func (p *Replacer) VerifyWith(ctx context.Context, file manifest.File, checks Checks) error {
	o, err := p.Look(ctx)
	if err != nil {
		return err
	}
	goal := p.goalAfter(ctx, file, o)
	goal.TolerateRestarts = true
	return p.prove(ctx, unchanged(file), goal, checks)
}

// StartStandIn calls create, which shows the kubelet the stand-in's manifest, and waits until that pod is healthy.
func (p *Replacer) StartStandIn(ctx context.Context, file manifest.File, checks Checks, create func() error) error {
	o, err := p.Look(ctx)
	if err != nil {
		return err
	}
	goal := p.goalAfter(ctx, file, o)
	if err := create(); err != nil {
		return err
	}
	return p.prove(ctx, unchanged(file), goal, checks)
}

// AwaitStandInRemoval waits until the stand-in, whose manifest has been deleted, has gone.
func (p *Replacer) AwaitStandInRemoval(ctx context.Context, file manifest.File) error {
	_, err := p.awaitTermination(ctx, file.PodID(), p.newShutdownTimer(file), "", untilGone)
	return err
}

func (p *Replacer) prove(ctx context.Context, r Replacement, goal watch.Goal, checks Checks) error {
	file, name := r.To, PodName(r.To)
	isStandIn := file.Name() == model.StandInFile
	goal.StableFor = StableTime
	proof, start := watch.NewProof(goal), p.newPodStart(r, goal)
	var extra, ifSlow *retry.Background
	defer func() { _, _ = extra.Stop(), ifSlow.Stop() }()
	whenHealthy := sync.OnceFunc(func() { p.WhenHealthy(ctx, file.Name()) })

	p.Progress.Activityf("starting %s", name)
	for deadline := time.Now().Add(p.Timeout); ; {
		o, err := p.Observe(ctx, file)
		if err == nil && !isStandIn {
			err = p.Dir.checkFile(file.Name())
		}
		if err != nil {
			return err
		}
		verdict, late := proof.Observe(o), time.Now().After(deadline)
		healthy := verdict.State == watch.Stabilizing || verdict.State == watch.Proved
		if healthy {
			p.kubeletUnsynced = false
		}
		if healthy && extra == nil && checks.OnceHealthy != nil {
			extra = retry.Start(ctx, checks.OnceHealthy)
		}
		if !healthy && ifSlow == nil && checks.IfSlow != nil && start.isSlow(o) {
			ifSlow = retry.Start(ctx, checks.IfSlow)
		}
		checked, checkErr := extra.Result()
		started, slowErr := ifSlow.Result()
		if started {
			proof.HasStarted()
		}
		if healthy && !isStandIn && (extra == nil || checked && checkErr == nil) {
			whenHealthy()
		}

		wait := ProbeInterval
		switch {
		case verdict.State == watch.Failed:
			return newFailure(file, proof, verdict.Reason)
		case checkErr != nil || slowErr != nil:
			return checkFailure(file, proof, cmp.Or(checkErr, slowErr))
		case !healthy && late:
			return newFailure(file, proof,
				fmt.Sprintf("timed out after %s waiting for it to pass its probes; last seen: %s", p.Timeout,
					verdict.Reason))
		case !healthy:
			if wait, err = p.helpStart(ctx, start, o); err != nil {
				return err
			}
		case verdict.State == watch.Stabilizing:
			p.Progress.Activityf("%s is healthy, and must stay so for %s", name, StableTime)
			if wait = min(verdict.Remaining, stableProbeInterval/2); extra != nil && !checked {
				wait = min(wait, ProbeInterval)
			}
		case extra == nil || checked:
			if !isStandIn {
				p.track(file.Name(), proof)
			}
			return nil
		case late:
			return newFailure(file, proof, fmt.Sprintf("it passes its probes, but after %s: %v", p.Timeout, extra.Stop()))
		default:
			p.Progress.Activityf("%s passes its probes; waiting for its remaining checks", name)
		}
		p.Node.Wait(ctx, wait)
	}
}

func checkFailure(file manifest.File, proof *watch.Proof, err error) *model.Failure {
	failure := newFailure(file, proof, err.Error())
	if cause, ok := errors.AsType[*model.Failure](err); ok {
		failure.Hint = cause.Hint
	}
	return failure
}

// A podStart is the state of the wait for a new pod that is not healthy yet.
type podStart struct {
	replacement      Replacement
	isOld            containerFilter
	timer            *shutdownTimer
	sync             *kubeletSyncCheck
	restartedKubelet bool
}

func (p *Replacer) newPodStart(r Replacement, goal watch.Goal) *podStart {
	const longerThanRequeue = 20 * time.Second
	return &podStart{
		replacement: r, timer: p.newShutdownTimer(r.To), sync: newKubeletSyncCheck(r.To, longerThanRequeue),
		isOld: func(pod watch.Pod, c watch.Container) bool {
			return pod.Interim != "" || slices.Contains(goal.Stale, c.ID)
		},
	}
}

func (s *podStart) isSlow(o watch.Observation) bool {
	slow := func(pod watch.Pod, c watch.Container) bool {
		return !s.isOld(pod, c) && o.At.Sub(c.Started) > slowStart
	}
	return len(running(o, s.replacement.To.PodID(), slow)) > 0
}

// helpStart deals with what can keep a new pod from starting: an old API server that is slow to
// shut down, and an unsynced kubelet. It returns how long to wait for the next observation.
func (p *Replacer) helpStart(ctx context.Context, s *podStart, o watch.Observation) (time.Duration, error) {
	file := s.replacement.To
	isNew := func(pod watch.Pod, c watch.Container) bool { return !s.isOld(pod, c) }
	old := running(o, file.PodID(), s.isOld)
	wait := p.killAfterShutdownTimeout(ctx, s.timer, old)
	if len(running(o, file.PodID(), isNew)) > 0 {
		p.Progress.Activityf("waiting for %s to pass its probes", PodName(file))
	}
	created := len(containers(o, file.PodID(), isNew)) > 0
	if created {
		wait = min(wait, ProbeInterval)
	}
	if !s.restartedKubelet && (!created || len(old) > 0) && p.checkKubeletSync(ctx, s.sync) {
		s.restartedKubelet = true
		err := p.restartUnsyncedKubelet(ctx, s.replacement, s.isOld)
		if !errors.Is(err, errKubeletNotRestarted) {
			return ProbeInterval, err
		}
		p.Progress.Noticef("%v; run `systemctl restart kubelet`", err)
	}
	return wait, nil
}
