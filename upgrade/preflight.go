package upgrade

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// preflight makes the checks that have to ask something about the plan, all at once.
func (s *Session) preflight(ctx context.Context, p *planner) {
	if !slices.ContainsFunc(p.tasks, (*task).pending) {
		return
	}
	var ofCluster, ofNode findings
	var checking sync.WaitGroup
	checking.Go(func() { ofCluster = s.checkCluster(ctx, p) })
	checking.Go(func() { ofNode = slices.Concat(s.checkRoom(p), s.checkStandIn(p)) })
	ofImages := s.checkImages(ctx, p)
	checking.Wait()
	p.findings = slices.Concat(ofImages, ofCluster, ofNode)
}

func (s *Session) checkCluster(ctx context.Context, p *planner) findings {
	ahead := p.ahead()
	if p.inventory == nil || len(ahead) == 0 {
		return nil
	}
	var from, to manifest.Version
	for _, t := range ahead {
		if t.Component == manifest.APIServer && t.From != t.To {
			from, to = manifest.Image(t.From).Version(), t.Version
		}
	}
	if apiServer, ok := p.files.component(manifest.APIServer); ok && !to.IsZero() {
		from = p.version(apiServer)
	}
	found := s.api.Check(ctx, p.inventory, p.node, from, to)
	onlyRepairs := p.repairs() && !slices.ContainsFunc(ahead, func(t *task) bool { return t.carriesOthers() && !t.repairs() })
	for i := range found {
		// Two nodes that are both down must not each wait for the other.
		if found[i].Severity == lint.Error && onlyRepairs {
			found[i].Severity = lint.Warning
		}
	}
	if slices.ContainsFunc(ahead, (*task).restartsPod) {
		found = append(found, cluster.SSHOverVIP(p.files, s.outside.sshConnection)...)
	}
	return found
}

// checkRoom adds up what the run will write to each file system.
func (s *Session) checkRoom(p *planner) (found findings) {
	const spare = 4 << 20 // for the record, which is rewritten at every step
	type need struct {
		path  string
		bytes int64
	}
	needs := []need{{s.opts.ManifestsDir, spare / 4}, {s.opts.StateDir, spare}}
	for _, t := range p.ahead() {
		needs[1].bytes += int64(len(t.Before) + len(t.After))
		if t.TakeSnapshot {
			needs[1].bytes += p.etcd.DBSize()
		}
		if access, err := etcd.Local(t.after(s.opts.ManifestsDir)); err == nil && t.Action == ActionRestore {
			const newLog = 128 << 20
			needs = append(needs, need{access.Member.DataDir, p.snapshot.Size + newLog})
		}
	}
	taken := map[uint64]uint64{}
	for _, n := range needs {
		space, err := disk.SpaceAt(n.path)
		taken[space.Device] += uint64(n.bytes)
		switch {
		case err != nil:
			found.add(lint.Error, ruleDiskSpace, aboutKubestep, "the free space cannot be measured: %v", err).hint("check --manifests-dir and --state-dir")
		case space.ReadOnly:
			found.add(lint.Error, ruleDiskSpace, aboutKubestep, "%s is on a read-only file system", n.path).hint("mount it for writing")
		case space.Free < taken[space.Device]:
			found.add(lint.Error, ruleDiskSpace, aboutKubestep, "%s has %s free, and the run needs %s", n.path, mebibytes(space.Free), mebibytes(taken[space.Device])).
				hint("free some space, or name another disk with --state-dir")
		}
	}
	return found
}

func mebibytes(n uint64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
