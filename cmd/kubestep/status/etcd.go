package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kubestep/cluster/etcd"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	ruleEtcdSkew      lint.Rule = "skew-etcd"
	ruleEtcdUnhealthy lint.Rule = "etcd-unhealthy"
)

// etcdMembers returns etcd's own member list if it is available, and otherwise the mirror pods.
func (b *builder) etcdMembers() []skew.Member {
	var pods, listed []skew.Member
	for _, instance := range b.inv.Of(manifest.Etcd) {
		pods = append(pods, instance.Member)
	}
	if b.Node != nil && b.Node.Etcd != nil {
		for _, m := range b.Node.Etcd.Members {
			member := skew.Member{Node: m.String(), Version: m.Version}
			// kubeadm names a member after its node.
			if i := slices.IndexFunc(pods, func(p skew.Member) bool { return p.Node == m.Name }); i >= 0 {
				member.Version = cmp.Or(m.Version, pods[i].Version)
			}
			listed = append(listed, member)
		}
	}
	switch {
	case len(listed) > 0:
		slices.SortFunc(listed, func(x, y skew.Member) int { return cmp.Compare(x.Node, y.Node) })
		return listed
	case b.inv.Config != nil && b.inv.Config.Etcd.External != nil:
		return []skew.Member{{}}
	}
	return pods
}

// judgeEtcd applies the rule for API servers, because etcd's is the same: members stay within one minor.
func (b *builder) judgeEtcd() []skew.Standing {
	peers := skew.Cluster{Members: b.etcdMembers()}
	for i := range peers.Members {
		peers.Members[i].Component = manifest.APIServer
	}
	standings := peers.Judge()
	for i := range standings {
		standings[i].Member.Component, standings[i].Rule = manifest.Etcd, ruleEtcdSkew
	}
	return standings
}

// EtcdFindings reports a lost quorum, members that are not healthy, and alarms.
func EtcdFindings(members etcd.Cluster) []lint.Finding {
	var findings []lint.Finding
	report := func(severity lint.Severity, message, hint string) {
		findings = append(findings, lint.Finding{
			Rule: ruleEtcdUnhealthy, Severity: severity, Component: manifest.Etcd, Message: message, Hint: hint,
		})
	}
	const hint = `run "kubestep doctor" on each node that runs a member`
	switch {
	case len(members.Members) == 0:
		report(lint.Warning, "etcd's members cannot be listed: "+members.Problem, hint)
	case !members.HasQuorum():
		var problems []string
		for _, m := range members.Members {
			problems = append(problems, fmt.Sprintf("%s (%s)", m, m.Problem))
		}
		report(lint.Error, "etcd has no quorum: "+strings.Join(problems, ", "), hint)
	}
	for _, m := range members.Members {
		// Answering is the best state of a learner. Without a quorum, no member can be removed,
		// so the hint would be wrong.
		if members.HasQuorum() && m.Health != etcd.Healthy && (!m.Learner || m.Health != etcd.Answering) {
			report(lint.Warning, fmt.Sprintf("etcd member %s is not healthy: %s", m, m.Problem),
				"repair it, or remove it if it is gone for good")
		}
		for _, alarm := range m.Alarms {
			report(lint.Error, fmt.Sprintf("etcd member %s has a %s alarm, and refuses writes", m, alarm),
				`remove its cause, then run "etcdctl alarm disarm"`)
		}
	}
	return findings
}
