package etcd

import (
	"fmt"
	"slices"

	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// Target is the node that a snapshot would be restored on.
type Target struct {
	Member LocalMember
	// Cluster is what Inspect returned, with or without an error.
	Cluster Cluster
	// Authorities are the node's own, or nil when they could not be read.
	Authorities []Authority
	// Version is the etcd that will start on the restored data.
	Version manifest.Version
	// InStages says that the other members are restored along with this one.
	InStages bool
}

// CheckRestore checks whether a snapshot may replace the target's data. It needs no running etcd.
func CheckRestore(info Info, target Target) []lint.Finding {
	findings := slices.Concat(checkSingleMember(info, target), checkOrigin(info, target),
		checkSnapshotVersion(info, target.Version))
	if target.Member.WALDir != "" {
		findings = append(findings, refusal(ruleRestoreWALDir,
			fmt.Sprintf("etcd keeps its log in %s, apart from its data, and the two cannot be replaced in one step",
				target.Member.WALDir),
			"stop etcd, move both directories aside, "+
				"and run `etcdutl snapshot restore` with --data-dir and --wal-dir")...)
	}
	for _, alarm := range info.Alarms {
		findings = append(findings, finding(ruleSnapshotAlarm, lint.Warning,
			fmt.Sprintf("the snapshot holds a %s alarm, so the restored etcd will refuse writes", alarm),
			alarmHint(alarm)))
	}
	return findings
}

func checkSingleMember(info Info, target Target) []lint.Finding {
	if target.InStages {
		return nil
	}
	members := target.Cluster.Members
	if len(members) == 0 {
		return unreachable(target.Cluster)
	}
	// The first node's manifest never names the members that joined later.
	if target.Cluster.Source == FromManifest && len(info.Members) > len(members) {
		members = info.Members
	}
	if len(members) == 1 {
		return nil
	}
	return refusal(ruleRestoreMembers,
		fmt.Sprintf("etcd has %d members (%s), and restoring one alone would split the cluster",
			len(members), names(members)),
		"restore them together with the playbook kubestep.control_plane.restore; or copy the file to each of their nodes, "+
			"and begin here with\n  "+shell.Join("kubestep", "etcd", "restore", info.Path, "--stage", "prepare"))
}

// checkOrigin checks that the snapshot is from this cluster, mainly by its CA. Member and cluster IDs prove little:
// etcd derives them from the peer URLs, so a cluster rebuilt on the same address gets the same IDs.
func checkOrigin(info Info, target Target) []lint.Finding {
	const hint = "use a snapshot of this cluster; if this is one, pass --skip-check " + string(ruleSnapshotForeign)
	bothKnown := len(info.Authorities) > 0 && len(target.Authorities) > 0
	sameCA := slices.ContainsFunc(info.Authorities, func(a Authority) bool {
		return slices.Contains(target.Authorities, a)
	})
	sameMember := slices.ContainsFunc(info.Members, func(m Member) bool {
		return m.Name == target.Member.Name && target.Member.is(m)
	})
	switch {
	case !info.Kubernetes:
		return refusal(ruleSnapshotForeign,
			"the snapshot holds no Kubernetes cluster: it has no kube-system namespace", hint)
	case bothKnown && !sameCA:
		return refusal(ruleSnapshotForeign,
			fmt.Sprintf("the snapshot, from %s, is of another cluster: its CA is not this node's", names(info.Members)),
			hint)
	case !bothKnown && !sameMember:
		return refusal(ruleSnapshotForeign,
			fmt.Sprintf("the snapshot is from %s, not from this member, and its CA cannot be compared with this node's",
				names(info.Members)), hint)
	case !bothKnown:
		return []lint.Finding{finding(ruleSnapshotForeign, lint.Warning,
			"the snapshot is from a member with this name and address, but its CA cannot be compared with this node's",
			"make sure that it is not of an earlier cluster on this machine")}
	case !sameMember:
		return []lint.Finding{finding(ruleSnapshotForeign, lint.Warning,
			fmt.Sprintf("the snapshot has this node's CA, but is from %s, with another name or address",
				names(info.Members)),
			"if several clusters share that CA, make sure that it is of this one")}
	}
	return nil
}

func checkSnapshotVersion(info Info, etcd manifest.Version) []lint.Finding {
	switch {
	case info.Needs.IsZero() || etcd.IsZero():
		return refusal(ruleVersionUnknown,
			fmt.Sprintf("the snapshot's version is %s and etcd's is %s, so the two cannot be compared",
				info.Needs, etcd),
			"if this etcd is of the minor that wrote the snapshot, pass --skip-check "+string(ruleVersionUnknown))
	case !info.ReadableBy(etcd):
		return refusal(ruleRestoreVersion,
			fmt.Sprintf("etcd %s cannot start on a snapshot written by %s", etcd, info.Needs.Series()),
			fmt.Sprintf("restore it with an etcd %s image", info.Needs.Series()))
	}
	return nil
}
