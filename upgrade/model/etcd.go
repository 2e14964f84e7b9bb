package model

import (
	"path/filepath"

	"kubestep/cluster/etcd"
	"kubestep/internal/shell"
	"kubestep/manifest"
)

// RestorePaths are where a restore keeps things. The directories all lie inside etcd's data directory, which is
// often a file system of its own, so that each move is one rename. Which of them exist says how far it has come.
type RestorePaths struct {
	// Live is the "member" directory that etcd uses.
	Live string
	// Staging holds Staged, the unpacked snapshot, and Old, the data from before the restore.
	Staging, Staged, Old string
	// HiddenManifest is where etcd's manifest waits, unseen by the kubelet, while the data is replaced.
	HiddenManifest string
}

// RestorePaths returns the paths of a step that restores etcd, and how to reach the member.
func (r *Record) RestorePaths(step *StepState) (RestorePaths, etcd.Access, error) {
	access, err := etcd.Local(step.After)
	// It is named by time, since run IDs start again if the state directory is lost.
	staging := filepath.Join(access.Member.DataDir, "kubestep-restore-"+r.Started.UTC().Format("20060102-150405"))
	return RestorePaths{
		Live:    filepath.Join(access.Member.DataDir, "member"),
		Staging: staging, Staged: filepath.Join(staging, "member"), Old: filepath.Join(staging, "old-member"),
		HiddenManifest: filepath.Join(r.ManifestsDir, HiddenName(step.File)),
	}, access, err
}

// HiddenName returns the name that a manifest has while a restore hides it from the kubelet.
func HiddenName(file string) string { return ".kubestep-parked-" + file }

// EtcdRecoveryHint says how to recover once the older etcd can no longer read the data.
func EtcdRecoveryHint(step *StepState) string {
	const fix = "fix the newer etcd with `kubestep doctor` and `kubestep edit etcd`; once every member is healthy, " +
		"`kubestep rollback` takes it back with no write lost. If it cannot be fixed, "
	if step.Snapshot == "" {
		return fix + "restore a snapshot with `kubestep etcd restore FILE`"
	}
	return fix + "go back to the snapshot from before the step, losing every write since:\n  " +
		shell.Join("kubestep", "etcd", "restore", step.Snapshot)
}

// MovesEtcdData reports whether etcd's two manifests in a step name different directories on the host.
func MovesEtcdData(step *StepState) bool {
	before, errBefore := etcd.Local(step.Before)
	after, errAfter := etcd.Local(step.After)
	return errBefore == nil && errAfter == nil && !before.Member.SameDirectories(after.Member)
}

// EtcdVersions returns the versions between which etcd's step is checked. A removal counts as a restart.
func (s *StepState) EtcdVersions() (from, to manifest.Version) {
	from = manifest.Image(s.From).Version()
	if s.Action == ActionRemove {
		return from, from
	}
	return from, s.Version
}
