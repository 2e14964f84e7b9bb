package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/manifest/mask"
	"kubestep/node/kubelet"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
	"kubestep/watch"
)

// prove waits until the kubelet runs a program, each static pod that worked is healthy, and the Node is Ready at that version.
func (s *kubeletStep) prove(ctx context.Context, p kubelet.Program, replacesPods bool) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	watcher := retry.Start(ctx, s.failOnExit(fail))
	defer func() { _ = watcher.Stop() }()
	err := s.provePodsAndNode(ctx, p, replacesPods)
	if exited, ok := errors.AsType[*model.Failure](context.Cause(ctx)); ok {
		return exited
	}
	if failure, ok := errors.AsType[*model.Failure](err); ok && failure.File != "" {
		// The kubelet is to blame, and not a step of that pod's.
		failure.Reason, failure.File = failure.Pod+": "+failure.Reason, ""
	}
	return err
}

// failOnExit returns an attempt that never succeeds, and that ends the proof once the kubelet's process has changed.
func (s *kubeletStep) failOnExit(fail context.CancelCauseFunc) func(context.Context) error {
	const startTime = 5 * time.Second
	pid, start := 0, time.Now()
	return func(ctx context.Context) error {
		now := s.Node.KubeletPID()
		if pid != 0 && now != pid || now == 0 && time.Since(start) > startTime {
			journal := mask.For(s.manifests()...).Lines(s.Node.KubeletLog(ctx))
			fail(&model.Failure{Reason: "the kubelet has exited", Journal: journal})
		}
		pid = now
		return errors.New("it still runs")
	}
}

func (s *kubeletStep) provePodsAndNode(ctx context.Context, p kubelet.Program, replacesPods bool) error {
	files := slices.DeleteFunc(slices.Clone(s.manifests()), func(file manifest.File) bool {
		return !slices.Contains(s.Record.Watched, file.Name())
	})
	rank := func(file manifest.File) int { return slices.Index(manifest.Components(), file.Component()) & 0xff }
	slices.SortStableFunc(files, func(a, b manifest.File) int { return rank(a) - rank(b) })
	if replacesPods {
		if err := s.awaitOldPods(ctx, files); err != nil {
			return err
		}
	}
	for _, file := range files {
		s.FreeLease(ctx, file.Name())
		if err := s.Pods.VerifyWith(ctx, file, s.checksOf(file)); err != nil {
			return err
		}
	}
	s.Progress.Activityf("waiting for the Node to be Ready at %s", p.Version)
	err := retry.For(ctx, s.Options.Timeout, func(ctx context.Context) error {
		if s.API == nil {
			return retry.Final(errNoCluster)
		}
		node, renewed, err := s.API.Heartbeat(ctx, s.NodeName)
		switch {
		case err != nil:
			return err
		case renewed.Before(s.state.Since):
			return errors.New("the kubelet has not renewed its lease")
		case node.Kubelet.Compare(p.Version) != 0:
			return fmt.Errorf("the Node still reports %s", node.Kubelet)
		case !node.Ready:
			return errors.New("the Node is not Ready")
		}
		return nil
	})
	if err != nil && ctx.Err() == nil && !model.Is[*model.ResumableError](err) {
		return &model.Failure{Reason: fmt.Sprintf("after %s, %v", s.Options.Timeout, err), Journal: s.Node.KubeletLog(ctx)}
	}
	return err
}

func (s *kubeletStep) checksOf(file manifest.File) staticpod.Checks {
	access, err := etcd.Local(file)
	switch {
	case file.Component() == manifest.APIServer:
		return s.apiServerChecks(file)
	case file.Component() == manifest.Etcd && err == nil:
		return staticpod.Checks{OnceHealthy: func(ctx context.Context) error {
			return s.Outside.Etcd.Rejoined(ctx, access, file.Version(), s.state.Revision)
		}}
	}
	return staticpod.Checks{}
}

// awaitOldPods waits until the containers from before the restart have gone, so that they are not proved in place of the new.
//
// The kubelet starts each new pod at once, and stops the old one only when it has reached an API server. So an old pod that
// outlasts that is stopped here. If no new pod shows up at all, this pair of releases gives the pods the same UIDs.
func (s *kubeletStep) awaitOldPods(ctx context.Context, files []manifest.File) error {
	const kubeletsOwnTime, withoutNewPods = 10 * time.Second, 30 * time.Second
	s.Progress.Activityf("waiting for the kubelet to replace the static pods")
	isOld := func(c watch.Container) bool { return c.Running && slices.Contains(s.state.Stale, c.ID) }
	isNew := func(pod watch.Pod) bool { return pod.Live && !slices.ContainsFunc(pod.Containers, isOld) }
	var firstNew time.Time
	for start := time.Now(); time.Since(start) < s.Options.Timeout; s.Node.Wait(ctx, staticpod.ProbeInterval) {
		o, err := s.Pods.Look(ctx)
		if err != nil {
			return err
		}
		oldRuns := false
		for _, file := range slices.Backward(files) {
			hasNew := slices.ContainsFunc(o.Instances(file.PodID()), isNew)
			if hasNew && firstNew.IsZero() {
				firstNew = time.Now()
			}
			for _, container := range o.Containers(file.PodID()) {
				if oldRuns = oldRuns || isOld(container); isOld(container) && hasNew && time.Since(firstNew) > kubeletsOwnTime {
					timeout, _ := model.ShutdownTimeout(file, s.Options.ShutdownTimeout)
					_ = s.Node.Stop(ctx, container.ID, timeout) // the next round tries again
				}
			}
		}
		if !oldRuns || firstNew.IsZero() && time.Since(start) > withoutNewPods {
			return nil
		}
	}
	return &model.Failure{Reason: fmt.Sprintf("after %s, the kubelet has not replaced every static pod", s.Options.Timeout),
		Journal: s.Node.KubeletLog(ctx)}
}

func (s *kubeletStep) staticContainers(ctx context.Context) (all []watch.Container) {
	o, _ := s.Pods.Look(ctx) // the proof reports a runtime that does not answer
	for _, file := range s.manifests() {
		all = append(all, o.Containers(file.PodID())...)
	}
	return all
}

func (s *kubeletStep) runningContainers(ctx context.Context) (ids []string) {
	for _, container := range s.staticContainers(ctx) {
		if container.Running {
			ids = append(ids, container.ID)
		}
	}
	return ids
}

func (s *kubeletStep) podsStartedSince(ctx context.Context, since time.Time) bool {
	return slices.ContainsFunc(s.staticContainers(ctx), func(c watch.Container) bool { return c.Started.After(since) })
}
