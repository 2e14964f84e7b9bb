package etcd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// Check says whether the local member may go from one version to another. from
// is the manifest's; what the member runs counts for more, when it says. With
// from equal to to, it judges a plain restart.
func Check(cluster Cluster, from, to manifest.Version) []lint.Finding {
	findings := CheckQuorum(cluster)
	local, ok := cluster.Local()
	if !ok {
		return findings
	}
	findings = append(findings, CheckAlarms(cluster)...)
	if to.IsZero() && from.IsZero() {
		return findings
	}
	return append(findings, checkVersions(cluster, cmp.Or(local.Version, from), to)...)
}

// CheckQuorum says whether the local member may be stopped now.
func CheckQuorum(cluster Cluster) []lint.Finding {
	if len(cluster.Members) == 0 {
		return unreachable(cluster)
	}
	local, ok := cluster.Local()
	if !ok {
		return refusal(ruleMembership,
			"this node's etcd is not among the cluster's members, which are "+names(cluster.Members),
			"if the member was removed, join the node again with kubeadm; "+
				"otherwise correct --initial-advertise-peer-urls")
	}
	return checkQuorumWithout(local, cluster)
}

// CheckExternal judges a cluster that kubestep leaves alone, for a Kubernetes version.
func CheckExternal(cluster Cluster, kubernetes manifest.Version) []lint.Finding {
	const hint = "repair etcd first: a new API server cannot start without it"
	if len(cluster.Members) == 0 {
		return refusal(ruleExternal, "the external etcd does not answer: "+cluster.Problem, hint)
	}
	findings := membersDown(cluster.Members)
	if !cluster.HasQuorum() {
		findings = refusal(ruleExternal, "the external etcd has no quorum: "+problems(cluster.Members), hint)
	}
	findings = append(findings, CheckAlarms(cluster)...)
	for _, behind := range Behind(kubernetes, cluster.oldestKnown()) {
		behind.Hint = "upgrade it where it runs; kubestep leaves an external etcd alone"
		findings = append(findings, behind)
	}
	return findings
}

// Raises reports whether moving the local member to a version raises the cluster
// version, after which the old binary refuses the data. In doubt it says yes.
func Raises(cluster Cluster, to manifest.Version) bool {
	if !cluster.Downgrade.IsZero() || to.MinorsAfter(cmp.Or(cluster.settledVersion(), cluster.oldestKnown())) <= 0 {
		return false
	}
	_, held := cluster.heldAt(to.AddMinors(-1))
	return !held
}

func unreachable(cluster Cluster) []lint.Finding {
	return refusal(ruleUnreachable, "etcd's members cannot be listed: "+cluster.Problem,
		"run `kubestep doctor` as root; if a certificate has expired, run `kubestep certs renew`")
}

func checkQuorumWithout(local Member, cluster Cluster) []lint.Finding {
	others := cluster.others()
	voters := slices.DeleteFunc(slices.Clone(others), func(m Member) bool { return m.Learner })
	healthy := len(slices.DeleteFunc(slices.Clone(voters), func(m Member) bool { return m.Health != Healthy }))
	need := (len(voters)+1)/2 + 1
	switch {
	case local.Learner:
		return refusal(ruleMembership, fmt.Sprintf("%s is still a learner, so kubestep cannot check that it comes back", local),
			fmt.Sprintf("let `kubeadm join` finish, or run `etcdctl member promote %s`", local.ID))
	case local.Health == Stopped:
		// Replacing a member that is not running takes nothing from the quorum.
		return append(membersDown(others), finding(ruleMemberDown, lint.Info,
			fmt.Sprintf("%s is not running, so this step is a repair", local), ""))
	case len(voters) == 0:
		return append(membersDown(others), finding(ruleOutage, lint.Info,
			"etcd has a single voting member, so the Kubernetes API is down while it restarts", ""))
	case len(voters) == 1:
		return refusal(ruleQuorum, "etcd has two voting members, and loses its quorum when either stops",
			"join a third control-plane node, or remove the other member, first")
	case healthy < need:
		return refusal(ruleQuorum,
			fmt.Sprintf("without %s, %d of etcd's %d voting members would be healthy, and a quorum takes %d: %s",
				local, healthy, len(voters)+1, need, problems(voters)),
			"bring the other members back first; run `kubestep doctor` on their nodes")
	}
	return membersDown(cluster.Members)
}

func membersDown(members []Member) []lint.Finding {
	var findings []lint.Finding
	for _, m := range members {
		if m.Health != Healthy && (!m.Learner || m.Health != Answering) {
			findings = append(findings, finding(ruleMemberDown, lint.Warning,
				fmt.Sprintf("etcd member %s is not healthy: %s", m, m.Problem),
				"repair it, or remove it if it is gone for good"))
		}
	}
	return findings
}

func checkVersions(cluster Cluster, from, to manifest.Version) []lint.Finding {
	// The data decides what can start. A stopped member's tag may be the very mistake under repair.
	floor := series(cmp.Or(cluster.settledVersion(), cluster.oldestKnown(), from))
	followsNewer := cluster.Downgrade == series(to) ||
		slices.ContainsFunc(cluster.others(), func(m Member) bool { return m.Version.MinorsAfter(to) > 0 })
	switch distance := to.MinorsAfter(floor); {
	case to.IsZero() || floor.IsZero():
		return refusal(ruleVersionUnknown,
			fmt.Sprintf("etcd would go from version %s to version %s, which cannot be checked", from, to),
			"use an image whose tag is etcd's version")
	case distance < -1 && HasOnlineDowngrade(floor) && HasOnlineDowngrade(to.AddMinors(1)):
		return refusal(ruleDowngrade,
			fmt.Sprintf("etcd goes back one minor at a time, and the cluster is at %s, too far from %s", floor.Series(), to),
			fmt.Sprintf("first run `kubestep upgrade --etcd %s` on every control-plane node", Preferred(floor.AddMinors(-1))))
	case distance < 0:
		return refusal(ruleDowngrade,
			fmt.Sprintf("etcd %s refuses this cluster's data, which is at version %s", to, floor.Series()),
			fmt.Sprintf("stay on %s, or restore a snapshot taken on %s with `kubestep etcd restore FILE`",
				floor.Series(), to.Series()))
	case distance > 1:
		next := floor.AddMinors(1)
		return refusal(ruleMinorSkipped,
			fmt.Sprintf("etcd moves one minor at a time, and the cluster is at %s, too far from %s", floor.Series(), to),
			fmt.Sprintf("bring every member to %s first; --etcd auto picks the next safe version", next.Series()))
	case followsNewer && to.Compare(from) < 0 && to.Compare(minors[to.Series()].minimum) < 0:
		return refusal(ruleMinimumPatch,
			fmt.Sprintf("etcd %s is too old to share data with %s; the oldest release that can is %s",
				to, to.AddMinors(1).Series(), minors[to.Series()].minimum),
			fmt.Sprintf("first run `kubestep upgrade --etcd %s` on every control-plane node", Preferred(to)))
	case distance == 1 && to.MinorsAfter(from) > 0:
		return checkMinimum(cluster, from, floor, to)
	}
	return nil
}

// checkMinimum holds every member that is still on the old minor to upstream's minimum patch.
func checkMinimum(cluster Cluster, from, old, to manifest.Version) []lint.Finding {
	facts := minors[old.Series()]
	if facts.minimum.IsZero() {
		return []lint.Finding{finding(ruleVersionUnknown, lint.Warning,
			fmt.Sprintf("this kubestep does not know what etcd %s requires of %s", to.Series(), old.Series()),
			"read etcd's upgrade guide, or use a newer kubestep")}
	}
	hint := fmt.Sprintf("run `kubestep upgrade --etcd %s` on that node first", Preferred(old))
	var findings []lint.Finding
	for _, m := range cluster.Members {
		if m.Local {
			m.Version = from
		}
		switch {
		case m.Version.IsZero():
			findings = append(findings, refusal(ruleMinimumPatch,
				fmt.Sprintf("etcd %s needs every member at %s or later, and the version of %s is unknown",
					to.Series(), facts.minimum, m),
				"bring that member back, or remove it, first")...)
		case m.Version.Compare(facts.minimum) < 0:
			findings = append(findings, refusal(ruleMinimumPatch,
				fmt.Sprintf("etcd %s needs every member at %s or later, and %s runs %s",
					to.Series(), facts.minimum, m, m.Version), hint)...)
		case m.Version.Compare(facts.advised) < 0:
			findings = append(findings, finding(ruleMinimumPatch, lint.Warning,
				fmt.Sprintf("etcd advises %s or later before %s, and %s runs %s",
					facts.advised, to.Series(), m, m.Version), hint))
		}
	}
	return findings
}

func names(members []Member) string {
	var all []string
	for _, m := range members {
		all = append(all, m.String())
	}
	return strings.Join(all, ", ")
}

func problems(members []Member) string {
	var all []string
	for _, m := range members {
		if m.Health != Healthy {
			all = append(all, fmt.Sprintf("%s (%s)", m, m.Problem))
		}
	}
	return strings.Join(all, ", ")
}
