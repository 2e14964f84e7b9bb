package upgrade

import (
	"cmp"
	"slices"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// restore plans the return of a single etcd member to a snapshot.
func (p *planner) restore() {
	if p.opts.Offline {
		p.findings.add(lint.Error, ruleNodeUnusable, manifest.Etcd, "a restore cannot be planned offline").hint("run it on the node")
		return
	}
	if p.snapshotErr != nil {
		p.findings.add(lint.Error, ruleBadSnapshot, manifest.Etcd, "%v", p.snapshotErr).
			hint("use a whole file from `kubestep etcd snapshot` or `etcdctl snapshot save`; `kubestep history` shows those taken by runs")
		return
	}
	file, ok := p.find(manifest.Etcd, lint.Error)
	if !ok {
		return
	}
	access, err := etcd.Local(file)
	if err != nil {
		p.findings.add(lint.Error, ruleNotEditable, manifest.Etcd, "%v", err).hint("restore it by hand with etcdutl")
		return
	}
	p.findings.add(lint.Warning, ruleSnapshotAge, manifest.Etcd, "the snapshot is %s old (%s); every change to the cluster since then will be lost",
		p.now.Sub(p.snapshot.Taken).Round(time.Second), p.snapshot.Taken.UTC().Format(time.RFC3339))

	after := p.readerOf(file)
	p.findings = append(p.findings, etcd.CheckRestore(p.snapshot, etcd.Target{
		Member: access.Member, Cluster: p.etcd, Authorities: p.authorities, Version: after.Version(),
	})...)
	t := p.change(after)
	t.Action, t.Result, t.Source, t.Notes = ActionRestore, Planned, p.req.Path, nil
	for _, component := range []manifest.Component{manifest.ControllerManager, manifest.Scheduler} {
		if client, ok := p.state.component(component); ok {
			p.restart(client).Notes = []string{"it restarts to forget what it knew"}
		}
	}
}

// readerOf returns the etcd manifest to start on the snapshot. For choice that is
// the one which wrote it: a restore is most often the way back from an upgrade.
func (p *planner) readerOf(file manifest.File) manifest.File {
	wanted := cmp.Or(p.req.Etcd, p.snapshot.Needs)
	fits := func(f manifest.File) bool { return !f.Version().IsZero() && f.Version().MinorsAfter(wanted) == 0 }
	earlier := file
	for _, r := range slices.Backward(p.records) {
		for _, t := range slices.Backward(r.Tasks) {
			if t.File != file.Name() || fits(earlier) || t.Phase == notBegun {
				continue
			}
			if back, err := revert(earlier, t.before(p.opts.ManifestsDir), t.after(p.opts.ManifestsDir)); err == nil && back.Err == nil && t.minors() > 0 {
				earlier = back
			}
		}
	}
	if fits(earlier) {
		file = earlier
	}
	version := p.req.Etcd
	if version.IsZero() && !p.snapshot.ReadableBy(file.Version()) {
		version = etcd.Preferred(p.snapshot.Needs)
	}
	if version.IsZero() {
		return file
	}
	if image := p.imageAt(file, version); image != "" {
		if after, err := file.WithImage(image); err == nil {
			return after
		}
	}
	return file // CheckRestore refuses it if it cannot read the data
}
