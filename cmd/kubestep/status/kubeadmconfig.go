package status

import (
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const ruleConfigVersion lint.Rule = "kubeadm-version-stale"

// kubeadmConfig compares kubeadm-config with this node's manifests, and with the other nodes' mirror pods.
func (b *builder) kubeadmConfig() {
	if len(b.inv.ControlPlane()) > 0 { // a hosted control plane is not kubeadm's
		b.add(b.inv.ConfigFindings()...)
	}
	config := b.inv.Config
	if config == nil {
		return
	}
	b.report.KubeadmVersion = config.Version()
	// While the API servers differ, either of their versions is right.
	oldest, newest := b.apiServerVersions()
	if b.report.Uncommitted == nil && !oldest.IsZero() && oldest.Compare(newest) == 0 && config.Version().Compare(oldest) != 0 {
		b.add(lint.Finding{
			Rule: ruleConfigVersion, Severity: lint.Warning, Component: kubeadmTool,
			Message: fmt.Sprintf(`kubeadm-config says %s but the API servers run %s, `+
				`so "kubeadm upgrade node" and joining nodes would install %[1]s`, config.KubernetesVersion, oldest),
			Hint: fmt.Sprintf("to record %s there, run this on a control-plane node:\n  kubestep finish", oldest),
		})
	}

	if b.Node != nil {
		b.driftOnThisNode(config)
	}
	b.driftOnOtherNodes(config)
}

// driftOnThisNode leaves out a manifest that has not been edited since `kubestep patches` kept its edits.
func (b *builder) driftOnThisNode(config *kubeadm.Config) {
	node := b.inv.Node(b.Node.Name)
	patches, _ := kubeadm.ReadPatches(node.Patches) // a directory that has gone keeps nothing
	var edits []lint.Finding
	for _, m := range b.Node.Members {
		file, err := manifest.Find(b.Node.Files, m.Component)
		if err != nil {
			continue
		}
		ofImage, ofOtherFields := config.Drift(file)
		if b.add(ofImage...); len(patches) == 0 || !slices.Contains(node.Patched, kubeadm.EditsChecksum(file)) {
			edits = append(edits, ofOtherFields...)
		}
	}
	b.add(kubeadm.Summarize(edits)...)
}

// driftOnOtherNodes reports once what several nodes have in common. Only a node itself can check its patches.
func (b *builder) driftOnOtherNodes(config *kubeadm.Config) {
	var distinct []lint.Finding
	nodes := map[lint.Finding][]string{}
	for _, node := range b.inv.ControlPlane() {
		var found, edits []lint.Finding
		for _, instance := range b.inv.Instances {
			if instance.Pod != nil && instance.Node == node.Name && !b.isThisNode(node.Name) {
				ofImage, ofOtherFields := config.Drift(manifest.File{Pod: instance.Pod})
				found, edits = append(found, ofImage...), append(edits, ofOtherFields...)
			}
		}
		if node.Patches == "" || len(node.Patched) == 0 {
			found = append(found, kubeadm.Summarize(edits)...)
		}
		for _, f := range found {
			if nodes[f] == nil {
				distinct = append(distinct, f)
			}
			nodes[f] = append(nodes[f], node.Name)
		}
	}
	for _, f := range distinct {
		f.Message = fmt.Sprintf("on %s, %s", cluster.NodeList(nodes[f]), f.Message)
		b.add(f)
	}
}
