package steps

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// OutsideCause asks etcd for alarms and looks at the disks and the certificates. It returns the first thing that
// would make a pod fail whatever its manifest said, or nil.
func (f *Factory) OutsideCause(ctx context.Context) *model.BrokenError {
	access, err := etcd.Find(f.manifests())
	if cause := cmp.Or(f.expiredCertificates(), fullDisk(access.Member.DataDir), fullDisk(f.PodLogsDir)); cause != nil {
		return cause
	}
	if err != nil {
		return nil
	}
	members, _ := f.Outside.Etcd.Inspect(ctx, access)
	if alarms := etcd.CheckAlarms(members); len(alarms) > 0 {
		return &model.BrokenError{Reason: alarms[0].Message, Hint: alarms[0].Hint}
	}
	changedEtcd := f.Record.HasStep(func(s *model.StepState) bool { return s.Component == manifest.Etcd && s.Begun() })
	if local, _ := members.Local(); local.Health == etcd.Answering && !members.HasQuorum() && !changedEtcd {
		return &model.BrokenError{Reason: "etcd has lost its quorum, and the run has not touched it",
			Hint: "run `kubestep doctor` on the other control-plane nodes, and then the same command here"}
	}
	return nil
}

func (f *Factory) expiredCertificates() *model.BrokenError {
	var expired []string
	for _, c := range cluster.Certificates(f.kubernetesDir()) {
		inUse := c.Essential() || c.File == filepath.Base(cluster.AdminKubeconfig) && f.Options.Kubeconfig == ""
		if inUse && c.Expired(time.Now()) {
			expired = append(expired, c.File)
		}
	}
	if len(expired) == 0 {
		return nil
	}
	return &model.BrokenError{Reason: "these certificates have expired: " + strings.Join(expired, ", "),
		Hint: "run `kubestep certs renew`, and then the same command"}
}

func fullDisk(dir string) *model.BrokenError {
	const leastFree = 4 << 20
	space, err := disk.SpaceAt(dir)
	switch {
	case dir == "" || err != nil:
	case space.ReadOnly:
		return &model.BrokenError{Reason: dir + " is on a read-only file system",
			Hint: "see `dmesg` for the cause, mount it for writing, and run the same command"}
	case space.Free < leastFree:
		return &model.BrokenError{Reason: "the disk that holds " + dir + " is full",
			Hint: "free some space on it, and run the same command"}
	}
	return nil
}
