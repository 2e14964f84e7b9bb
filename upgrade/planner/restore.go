package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// restore plans the return of etcd to a snapshot.
func (p *planner) restore() {
	if p.opts.Offline {
		p.findings.Add(lint.Error, model.RuleNodeUnusable, manifest.Etcd, "a restore cannot be planned offline").
			Hint("run it on the node")
		return
	}
	if p.req.Restore.InStages() && !p.beginsRestore() {
		return
	}
	if p.facts.SnapshotErr != nil {
		p.findings.Add(lint.Error, model.RuleBadSnapshot, manifest.Etcd, "%v", p.facts.SnapshotErr).
			Hint("use a whole file from `kubestep etcd snapshot` or `etcdctl snapshot save`; " +
				"`kubestep history` shows those taken by runs")
		return
	}
	file, ok := p.find(manifest.Etcd, lint.Error)
	if !ok {
		return
	}
	access, err := etcd.Local(file)
	if err != nil {
		p.findings.Add(lint.Error, model.RuleNotEditable, manifest.Etcd, "%v", err).
			Hint("restore it by hand with etcdutl")
		return
	}
	p.findings.Add(lint.Warning, model.RuleSnapshotAge, manifest.Etcd,
		"the snapshot is %s old (%s); every change to the cluster since then will be lost%s",
		p.facts.Now.Sub(p.facts.Snapshot.Taken).Round(time.Second), p.facts.Snapshot.Taken.UTC().Format(time.RFC3339),
		describeLoss(p.facts.ChangedSinceSnapshot))
	defer p.checkVersionsOfSnapshot()
	if p.req.Restore.WithManifests {
		file = p.atSnapshot(file)
	}

	after := p.manifestForSnapshot(file)
	target := etcd.Target{
		Member: access.Member, Cluster: p.facts.Etcd, Authorities: p.facts.Authorities, Version: after.Version(),
		InStages: p.req.Restore.Stage != "",
	}
	p.findings = append(p.findings, etcd.CheckRestore(p.facts.Snapshot, target)...)
	if p.req.Restore.InStages() {
		p.restoreInStages(after, target)
		return
	}
	step := p.change(after)
	step.Action, step.Result, step.Source, step.Notes = model.ActionRestore, model.Planned, p.req.Path, nil
	for _, component := range []manifest.Component{manifest.ControllerManager, manifest.Scheduler} {
		if client, ok := p.manifests.Component(component); ok {
			p.restart(client).Notes = []string{"it is restarted to drop its cache of objects from before the restore"}
		}
	}
}

// describeLoss leaves out what the cluster writes by itself all the time.
func describeLoss(changed []etcd.Stored) string {
	var counts []string
	for _, kind := range changed {
		if !slices.Contains([]string{"leases", "masterleases", "peerserverleases", "events"}, kind.Resource) {
			counts = append(counts, fmt.Sprintf("%s (%d)", strings.TrimSuffix(kind.Resource+"."+kind.Group, "."), kind.Count))
		}
	}
	if len(counts) == 0 {
		return ""
	}
	return ". Deleted objects come back, and these have been created or changed: " + strings.Join(counts, ", ")
}

// manifestForSnapshot returns the manifest to run on the restored data. It prefers the etcd
// version that wrote the snapshot, since a restore is most often the way back from an upgrade.
func (p *planner) manifestForSnapshot(file manifest.File) manifest.File {
	wanted := cmp.Or(p.req.Etcd, p.facts.Snapshot.Needs)
	fits := func(f manifest.File) bool { return !f.Version().IsZero() && f.Version().MinorsAfter(wanted) == 0 }
	if p.req.Restore.WithManifests && p.req.Etcd.IsZero() && p.facts.Snapshot.ReadableBy(file.Version()) {
		return file
	}
	earlier := file
	for _, r := range slices.Backward(p.facts.Records) {
		for _, step := range slices.Backward(r.Steps) {
			if step.File != file.Name() || fits(earlier) || !step.Begun() {
				continue
			}
			back, err := revert(earlier, step.Before, step.After)
			if err == nil && back.Err == nil && step.Minors() > 0 {
				earlier = back
			}
		}
	}
	if fits(earlier) {
		file = earlier
	}
	version := p.req.Etcd
	if version.IsZero() && !p.facts.Snapshot.ReadableBy(file.Version()) {
		version = etcd.Preferred(p.facts.Snapshot.Needs)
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
