package cluster

import (
	"fmt"
	"slices"
	"strings"

	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/manifest"
)

// FollowUp is something that a person has still to do.
type FollowUp struct {
	// What is a short phrase, such as "upgrade the control plane".
	What string `json:"what"`
	// Nodes are where to run the commands, one node after another.
	Nodes []string `json:"nodes"`
	// Commands are lines for a shell. One that starts with # is a step that differs between systems.
	// They hold nothing from the cluster but a version, which needs no quoting.
	Commands []string `json:"commands"`
}

// FollowUps lists, in order, what remains before the whole cluster is at a version.
// After a run, first Override this node's members with what they now run.
func (inv *Inventory) FollowUps(version manifest.Version) []FollowUp {
	upgrade := "kubestep upgrade --to " + version.String()
	behind := func(v manifest.Version) bool { return !v.IsZero() && v.Compare(version) < 0 }
	var servers, controlPlane []string
	balanced := false
	for _, instance := range inv.Instances {
		if !instance.Component.IsKubernetes() {
			continue
		}
		if instance.Component == manifest.APIServer && (behind(instance.Version) || instance.Version.IsZero()) {
			servers, controlPlane = append(servers, instance.Node), append(controlPlane, instance.Node)
		} else if behind(instance.Version) {
			controlPlane = append(controlPlane, instance.Node)
			balanced = balanced || !instance.LocalOnly && instance.Version.MinorsAfter(version) < 0
		}
	}
	controlPlane = slices.Compact(controlPlane)

	// A kubelet at the version shows that the node was installed at it, or taken all the way.
	proxyBehind := slices.ContainsFunc(inv.Of(skew.KubeProxy), func(i Instance) bool { return behind(i.Version) })
	var unfinished, kubelets, workers []string
	for _, node := range inv.Nodes {
		switch {
		case node.ControlPlane && node.Finished.Compare(version) != 0 && (behind(node.Kubelet) || proxyBehind):
			unfinished = append(unfinished, node.Name)
		case !node.ControlPlane && behind(node.Kubelet):
			workers = append(workers, node.Name)
		}
		if node.ControlPlane && behind(node.Kubelet) {
			kubelets = append(kubelets, node.Name)
		}
	}

	var tasks []FollowUp
	owe := func(what string, nodes []string, commands ...string) {
		if len(nodes) > 0 {
			tasks = append(tasks, FollowUp{What: what, Nodes: nodes, Commands: commands})
		}
	}
	if balanced && len(servers) > 1 {
		owe("upgrade the API servers", servers, upgrade+" --component kube-apiserver")
	}
	owe("upgrade the control plane", controlPlane, upgrade)
	finish := "kubestep finish"
	if !kubeadm.HasPhases(version) {
		finish = "kubeadm upgrade apply " + kubeadm.FormatVersion(version)
	}
	owe("upgrade the add-ons and the kubelet's configuration", unfinished,
		fmt.Sprintf("# install kubeadm %s", version.Series()), finish)
	release := fmt.Sprintf("%s.%d", version.Series(), version.Patch)
	const restart = "systemctl daemon-reload && systemctl restart kubelet"
	owe("upgrade the control plane's kubelets", kubelets,
		"# drain the node, and install kubelet and kubectl "+release, restart, "# uncordon the node")
	owe("upgrade the workers", workers,
		"# drain the node, and install kubeadm and kubelet "+release, "kubeadm upgrade node", restart, "# uncordon the node")
	return tasks
}

// NodeList returns "a, b, c and 7 more".
func NodeList(nodes []string) string {
	const shown = 3
	if len(nodes) <= shown {
		return strings.Join(nodes, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(nodes[:shown], ", "), len(nodes)-shown)
}
