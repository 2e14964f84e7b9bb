package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	// RuleUnreachable is the rule of the finding that Unreachable returns.
	RuleUnreachable    lint.Rule = "cluster-unreachable"
	ruleNodeUnknown    lint.Rule = "cluster-node-unknown"
	rulePeerUnhealthy  lint.Rule = "apiserver-unhealthy"
	ruleVersionUnknown lint.Rule = "member-version-unknown"
	ruleConfigMissing  lint.Rule = "kubeadm-config-unusable"
	ruleEndOfLife      lint.Rule = "end-of-life"
	ruleCheckNotMade   lint.Rule = "cluster-check-not-made"
)

// Unreachable returns the refusal for an error of Connect or Inventory.
func Unreachable(err error) lint.Finding {
	return lint.Finding{
		Rule: RuleUnreachable, Severity: lint.Error, Component: manifest.APIServer, Message: err.Error(),
		Hint: `run "kubestep doctor" on a control-plane node, or name working credentials with --kubeconfig`,
	}
}

// Check runs the cluster-wide checks for a run that takes a node's API server from one version to another. Both
// versions are zero if the run changes no Kubernetes version. Skew (skew.Cluster.Walk) and the lock (Acquire,
// Holder.Blocks) are checked separately.
func (c *Client) Check(ctx context.Context, inv *Inventory, node string, from, to manifest.Version) []lint.Finding {
	findings := append(inv.NodeFindings(node), inv.PeerFindings(node)...)
	if to.IsZero() {
		return findings
	}
	findings = slices.Concat(findings, inv.ConfigFindings(), EndOfLife(to, time.Now()))
	if from.IsZero() || to.MinorsAfter(from) > 0 {
		var removed, addons []lint.Finding
		var group sync.WaitGroup
		group.Go(func() { removed = c.removedAPIs(ctx, inv, to) })
		group.Go(func() { addons = c.addons(ctx, to) })
		group.Wait()
		findings = slices.Concat(findings, inv.UnknownVersions(), removed, addons)
	}
	return findings
}

// NodeFindings returns an error if the cluster has no node of that name.
func (inv *Inventory) NodeFindings(node string) []lint.Finding {
	if slices.ContainsFunc(inv.Nodes, func(n Node) bool { return n.Name == node }) {
		return nil
	}
	return []lint.Finding{{
		Rule: ruleNodeUnknown, Severity: lint.Error, Component: skew.Kubelet,
		Message: fmt.Sprintf("the cluster has no node called %q", node),
		Hint:    "check that the kubeconfig is for this node's cluster, and that the kubelet has registered",
	}}
}

// PeerFindings returns an error for each API server on another node that is not healthy.
func (inv *Inventory) PeerFindings(node string) []lint.Finding {
	var findings []lint.Finding
	for _, server := range inv.Of(manifest.APIServer) {
		if server.Node != node && server.Node != "" && server.Problem != "" {
			findings = append(findings, server.Unhealthy())
		}
	}
	return findings
}

// Unhealthy returns the error for an API server that has a Problem.
func (i Instance) Unhealthy() lint.Finding {
	where := cmp.Or(i.Node, i.URL)
	if i.Node != "" && i.URL != "" {
		where = fmt.Sprintf("%s (%s)", i.Node, i.URL)
	}
	return lint.Finding{
		Rule: rulePeerUnhealthy, Severity: lint.Error, Component: manifest.APIServer,
		Message: fmt.Sprintf("the API server on %s is not healthy: %s", where, i.Problem),
		Hint:    `run "kubestep doctor" on that node; if it is gone for good, delete its Node object and its etcd member`,
	}
}

// ConfigFindings warns when the cluster has no usable kubeadm-config.
func (inv *Inventory) ConfigFindings() []lint.Finding {
	if inv.ConfigErr == nil {
		return nil
	}
	return []lint.Finding{{
		Rule: ruleConfigMissing, Severity: lint.Warning, Component: "kubeadm",
		Message: fmt.Sprintf("kubeadm's records cannot be checked or kept up to date: %v", inv.ConfigErr),
		Hint:    `if kubeadm manages this cluster, restore them with "kubeadm init phase upload-config kubeadm --config FILE"`,
	}}
}

// UnknownVersions warns of members, other than API servers, whose skew cannot be checked because their version is
// unknown.
func (inv *Inventory) UnknownVersions() []lint.Finding {
	var findings []lint.Finding
	members := inv.Skew().Members
	for _, component := range []manifest.Component{
		manifest.ControllerManager, manifest.Scheduler, skew.CloudControllerManager, skew.Kubelet, skew.KubeProxy,
	} {
		var nodes []string
		for _, m := range members {
			if m.Component == component && m.Version.IsZero() {
				nodes = append(nodes, m.Node)
			}
		}
		if len(nodes) > 0 {
			findings = append(findings, lint.Finding{
				Rule: ruleVersionUnknown, Severity: lint.Warning, Component: component,
				Message: fmt.Sprintf("%s on %s shows no Kubernetes version, so its skew is not checked",
					component, NodeList(nodes)),
				Hint: "check by hand which Kubernetes releases it supports",
			})
		}
	}
	return findings
}

// EndOfLife warns when upstream no longer supports a version's minor.
func EndOfLife(version manifest.Version, now time.Time) []lint.Finding {
	lastDay, ended := skew.EndOfLife(version, now)
	if !ended {
		return nil
	}
	message := fmt.Sprintf("Kubernetes %s is past its end of life", version.Series())
	if !lastDay.IsZero() {
		message += ", which was " + lastDay.Format(time.DateOnly)
	}
	return []lint.Finding{{
		Rule: ruleEndOfLife, Severity: lint.Warning, Component: manifest.APIServer, Message: message,
		Hint: "it gets no more security fixes upstream; plan the next minor",
	}}
}

func notChecked(what string, err error) lint.Finding {
	return lint.Finding{
		Rule: ruleCheckNotMade, Severity: lint.Warning, Component: manifest.APIServer,
		Message: fmt.Sprintf("%s could not be listed: %v", what, err),
		Hint:    "check them by hand, or use credentials that may read them",
	}
}
