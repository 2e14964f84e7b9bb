package steps

import (
	"context"
	"fmt"
	"os"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/node/kubelet"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
)

// A kubeletStep restarts the kubelet into another binary. Across a minor, the kubelet gives every static pod a new UID, and
// so restarts them all at once. The step is then guarded as etcd's is.
type kubeletStep struct{ *podStep }

const kubeletDownHint = "see `journalctl -u kubelet`, fix the cause, and run `kubestep kubelet` again"

func (s *kubeletStep) Traits() engine.Traits {
	traits := engine.Traits{Disrupts: s.allExcept(nil), Writes: []string{s.state.Kubelet.Path}, UndoneWithRun: true}
	if s.state.Kubelet.Old.Path == "" {
		traits.Irreversible = &model.IrreversibleError{Reason: "no kubelet ran before it", Hint: kubeletDownHint}
	}
	if failed := s.Record.KeptPath(s.state, model.FailedKubelet); disk.Exists(failed) {
		traits.AfterUndo = fmt.Sprintf("the step has been undone, and %s is the kubelet %s again; to try the new one after a fix, run\n  %s",
			s.state.Kubelet.Path, s.state.From, shell.Join("kubestep", "kubelet", "--binary", failed))
	}
	return traits
}

// runs reports whether the kubelet's process is of that program.
func (s *kubeletStep) runs(p kubelet.Program) bool {
	return has(kubelet.RunningPath(s.Node.KubeletPID()), p)
}

func has(path string, p kubelet.Program) bool {
	sum, _, _ := kubelet.Checksum(path)
	return sum == p.Checksum
}

func (s *kubeletStep) Check(ctx context.Context) error {
	if s.runs(s.state.Kubelet.New) && (s.state.Begun() || !s.state.Repairs) {
		return nil
	}
	return s.checkOtherNodes(ctx)
}

// checkOtherNodes fails unless the cluster can do without this node's etcd member and API server.
func (s *kubeletStep) checkOtherNodes(ctx context.Context) error {
	if !s.state.Kubelet.RestartsControlPlane || !s.state.WasUp {
		return nil
	}
	if member, ok := s.asEtcdStep(); ok {
		members, err := member.checkMembers(ctx, peerTimeout, etcd.CheckQuorum)
		if err != nil {
			return err
		}
		local, _ := members.Local()
		s.state.Revision = max(s.state.Revision, local.Revision)
	}
	apiServer, _ := s.manifests().Component(manifest.APIServer)
	return s.checkPeers(ctx, apiServer)
}

// asEtcdStep returns a step that leaves this node's member as it is, for its checks.
func (s *kubeletStep) asEtcdStep() (*etcdStep, bool) {
	file, ok := s.manifests().Component(manifest.Etcd)
	return &etcdStep{&podStep{s.Factory, &model.StepState{Step: model.Step{File: file.Name()}}}}, ok
}

func (s *kubeletStep) Prepare(ctx context.Context) error {
	if s.state.Begun() {
		return nil
	}
	if err := s.keepRunningKubelet(); err != nil {
		return err
	}
	return s.takeSnapshot(ctx)
}

// keepRunningKubelet copies the running binary. A package may have replaced it on disk, so that a reboot would lose it.
func (s *kubeletStep) keepRunningKubelet() error {
	k := &s.state.Kubelet
	if k.Old.Path == "" {
		return nil
	}
	err := s.keep(model.KeptKubelet, kubelet.RunningPath(s.Node.KubeletPID()), k.Old)
	switch {
	case err == nil:
	case s.runs(k.New):
		s.Progress.Noticef("the kubelet %s was started before %s could be kept, so this run cannot go back", k.New.Version, k.Old.Version)
		k.Old.Path = ""
	default:
		return &model.ResumableError{Err: fmt.Errorf("the kubelet has not been restarted, because its binary cannot be kept: %w", err),
			Hint: "see `systemctl status kubelet`, and check that " + s.Options.StateDir + " has free space"}
	}
	return nil
}

func (s *kubeletStep) keep(name, source string, p kubelet.Program) error {
	path := s.Record.KeptPath(s.state, name)
	if !has(path, p) {
		data, err := readProgram(source, p)
		if err == nil {
			err = s.keepOnce(s.state, name, data)
		}
		if err != nil {
			return err
		}
	}
	return os.Chmod(path, 0o700) // so that it can be given to --binary
}

func readProgram(path string, p kubelet.Program) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil && model.Checksum(data) != p.Checksum {
		err = fmt.Errorf("%s is no longer the kubelet %s that the plan was made for", path, p.Version)
	}
	return data, err
}

func (s *kubeletStep) Apply(ctx context.Context) error {
	k := s.state.Kubelet
	if s.state.Begun() && has(k.Path, k.New) && s.runs(k.New) {
		return nil
	}
	if member, ok := s.asEtcdStep(); ok && k.RestartsControlPlane && s.state.WasUp && !s.runs(k.New) {
		if err := s.checkOtherNodes(ctx); err != nil { // the hooks and the snapshot can take minutes
			return &model.ResumableError{Err: err}
		}
		if access, err := member.access(); err == nil {
			_ = s.Outside.Etcd.MoveLeader(ctx, access, manifest.Version{}) // otherwise etcd chooses as it stops
		}
	}
	return s.restartInto(ctx, model.Starting, k.New.Path, k.New)
}

func (s *kubeletStep) Verify(ctx context.Context) error {
	return s.prove(ctx, s.state.Kubelet.New, s.state.Kubelet.ChangesMinor() && s.state.WasUp)
}

func (s *kubeletStep) Undo(ctx context.Context) error {
	k, kept := s.state.Kubelet, s.Record.KeptPath(s.state, model.KeptKubelet)
	if has(k.Path, k.New) && k.New.Path == k.Path {
		if err := s.keep(model.FailedKubelet, k.Path, k.New); err != nil {
			s.Progress.Noticef("the undo continues, although the new kubelet could not be kept: %v", err)
		}
	}
	replacedPods := k.ChangesMinor() && s.podsStartedSince(ctx, s.state.Started)
	if replacedPods && k.RestartsControlPlane && !s.runs(k.Old) {
		if err := s.checkQuorumForUndo(ctx); err != nil {
			return err
		}
	}
	err := s.restartInto(ctx, model.UndoStarting, kept, k.Old)
	if err == nil {
		err = s.prove(ctx, k.Old, replacedPods)
	}
	if failure, ok := err.(*model.Failure); ok { //nolint:errorlint // prove does not wrap it
		s.state.Journal = failure.Journal
		return &model.IrreversibleError{Reason: "the earlier kubelet is back in place, but " + failure.Reason, Hint: kubeletDownHint}
	}
	return err
}

// checkQuorumForUndo lets the undo go ahead unless it would stop a member that a working quorum needs.
func (s *kubeletStep) checkQuorumForUndo(ctx context.Context) error {
	member, ok := s.asEtcdStep()
	if !ok {
		return nil
	}
	if members, err := member.checkMembers(ctx, peerTimeout, etcd.CheckQuorum); err != nil && members.HasQuorum() {
		return irreversible(err, "the new kubelet is still in place; bring the other etcd members back, then run\n  "+
			shell.Join("kubestep", "kubelet", "--binary", s.Record.KeptPath(s.state, model.KeptKubelet)))
	}
	return nil
}

// restartInto installs a program where systemd finds it, and restarts the kubelet unless it is that program already.
func (s *kubeletStep) restartInto(ctx context.Context, phase model.Phase, source string, p kubelet.Program) error {
	state, restarts := s.state, !s.runs(p) || s.state.Repairs
	if restarts {
		state.Since, state.Stale = time.Now(), s.runningContainers(ctx)
	}
	if err := s.Pods.Recorder.Advance(state, phase); err != nil {
		return err
	}
	if !has(state.Kubelet.Path, p) {
		data, err := readProgram(source, p)
		if err == nil {
			err = disk.ReplaceLink(s.Pods.Dir.FS, state.Kubelet.Path, data)
		}
		if err != nil {
			return &model.WriteError{File: state.Kubelet.Path, Err: err}
		}
	}
	if !restarts {
		return nil
	}
	s.Progress.Activityf("restarting the kubelet as %s", p.Version)
	if err := s.Node.ReloadUnits(ctx); err != nil {
		return err
	}
	if err := s.Node.RestartKubelet(ctx); err != nil {
		return &model.Failure{Reason: err.Error(), Journal: s.Node.KubeletLog(ctx)}
	}
	return nil
}
