package status

import (
	"fmt"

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
		for _, m := range b.Node.Members {
			if file, err := manifest.Find(b.Node.Files, m.Component); err == nil {
				b.add(config.Drift(file)...)
			}
		}
	}
	b.driftOnOtherNodes(config)
}

// driftOnOtherNodes reports once what several nodes have in common.
func (b *builder) driftOnOtherNodes(config *kubeadm.Config) {
	var distinct []lint.Finding
	nodes := map[lint.Finding][]string{}
	for _, instance := range b.inv.Instances {
		if instance.Pod == nil || b.isThisNode(instance.Node) {
			continue
		}
		for _, f := range config.Drift(manifest.File{Pod: instance.Pod}) {
			if nodes[f] == nil {
				distinct = append(distinct, f)
			}
			nodes[f] = append(nodes[f], instance.Node)
		}
	}
	for _, f := range distinct {
		f.Message = fmt.Sprintf("on %s, %s", cluster.NodeList(nodes[f]), f.Message)
		b.add(f)
	}
}
