package cluster

import (
	"fmt"
	"slices"
	"strings"

	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/manifest"
)

// FollowUp is a task that the operator still has to do.
type FollowUp struct {
	// What is a short phrase, such as "upgrade the control plane".
	What string `json:"what"`
	// Nodes are where to run the commands, one node after another.
	Nodes []string `json:"nodes"`
	// Commands are shell command lines. One that starts with # describes a step that differs between systems. The only
	// text in them that comes from the cluster is a version, which needs no quoting.
	Commands []string `json:"commands"`
}

// FollowUps lists, in order, the tasks that remain before the whole cluster is at a version. After a run, call
// Override first with what this node now runs.
func (inv *Inventory) FollowUps(version manifest.Version) []FollowUp {
	upgrade := "kubestep upgrade --to " + version.String()
	uncommitted, _ := inv.Uncommitted()
	if len(uncommitted) > 0 {
		upgrade += " --reversible"
	}
	behind := func(v manifest.Version) bool { return !v.IsZero() && v.Compare(version) < 0 }
	var servers, controlPlane []string
	viaLoadBalancer := false // some controller manager or scheduler on an older minor may reach any API server
	for _, instance := range inv.Instances {
		if !instance.Component.IsKubernetes() {
			continue
		}
		if instance.Component == manifest.APIServer && (behind(instance.Version) || instance.Version.IsZero()) {
			servers = append(servers, instance.Node)
			controlPlane = append(controlPlane, instance.Node)
		} else if behind(instance.Version) {
			controlPlane = append(controlPlane, instance.Node)
			if !instance.LocalOnly && instance.Version.MinorsAfter(version) < 0 {
				viaLoadBalancer = true
			}
		}
	}
	controlPlane = slices.Compact(controlPlane)
	upgrade += inv.etcdFlag(controlPlane)

	// A node whose kubelet is at the version was either installed at it or has been fully upgraded.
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
	add := func(what string, nodes []string, commands ...string) {
		if len(nodes) > 0 {
			tasks = append(tasks, FollowUp{What: what, Nodes: nodes, Commands: commands})
		}
	}
	if viaLoadBalancer && len(servers) > 1 {
		add("upgrade the API servers", servers, upgrade+" --component kube-apiserver")
	}
	add("upgrade the control plane", controlPlane, upgrade)
	if len(uncommitted) > 0 {
		nodes := slices.Compact(slices.Sorted(slices.Values(slices.Concat(uncommitted, controlPlane))))
		add("commit the upgrade once you no longer need the way back", nodes, "kubestep commit")
		return tasks
	}
	if slices.ContainsFunc(inv.Of(manifest.APIServer), func(i Instance) bool { return i.Version.Compare(version) > 0 }) {
		return tasks // the cluster is on its way to a later version
	}
	finish := "kubestep finish"
	if !kubeadm.HasPhases(version) {
		finish = "kubeadm upgrade apply " + kubeadm.FormatVersion(version)
	}
	if all := inv.ControlPlane(); proxyBehind && len(unfinished) == 0 && len(all) > 0 {
		unfinished = []string{all[0].Name}
	}
	add("upgrade the add-ons and the kubelet's configuration", unfinished,
		fmt.Sprintf("# install kubeadm %s", version.Series()), finish)
	release := withoutSuffix(version)
	add("upgrade the control plane's kubelets", kubelets, "# install kubelet and kubectl "+release, "kubestep kubelet")
	if !kubeadm.HasPhases(version) {
		finish = "kubeadm upgrade node"
	}
	add("upgrade the workers", workers,
		"# install kubeadm and kubelet "+release, finish, "kubestep kubelet --kubeconfig ADMIN_KUBECONFIG")
	return tasks
}

// etcdFlag returns the flag that takes the etcd members of some nodes to the version of the newest member, if they are behind.
func (inv *Inventory) etcdFlag(nodes []string) string {
	members := inv.Of(manifest.Etcd)
	if len(members) == 0 {
		return ""
	}
	newest := slices.MaxFunc(members, func(a, b Instance) int { return a.Version.Compare(b.Version) }).Version
	if !slices.ContainsFunc(members, func(i Instance) bool {
		return slices.Contains(nodes, i.Node) && !i.Version.IsZero() && i.Version.Compare(newest) < 0
	}) {
		return ""
	}
	return " --etcd " + withoutSuffix(newest)
}

// withoutSuffix leaves out what an image's tag adds to a release, such as "-0".
func withoutSuffix(version manifest.Version) string {
	return fmt.Sprintf("%s.%d", version.Series(), version.Patch)
}

// NodeList returns "a, b, c and 7 more".
func NodeList(nodes []string) string {
	const shown = 3
	if len(nodes) <= shown {
		return strings.Join(nodes, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(nodes[:shown], ", "), len(nodes)-shown)
}
