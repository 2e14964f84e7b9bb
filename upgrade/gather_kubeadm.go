package upgrade

import (
	"context"

	"kubestep/cluster/kubeadm"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
	"kubestep/upgrade/steps"
)

// gatherKubeadm reads the facts for the steps that run kubeadm.
func (s *Session) gatherKubeadm(ctx context.Context, g *gathered, req model.Request) planner.KubeadmFacts {
	facts := planner.KubeadmFacts{Certificates: g.node.Certificates}
	if req.Kind != model.KindFinish && len(req.Via) == 0 {
		return facts
	}
	facts.Kubeadms, facts.KubeadmErr = s.deps.findKubeadm(ctx, req.Kubeadm...)
	if g.Inventory != nil {
		onNode := g.ReadFile(kubeadm.KubeletConfigPath).Data
		facts.Kubelet, facts.KubeletErr = steps.KubeletChange(ctx,
			s.cluster.api, onNode, req.Patches, req.ResetKubeletConfig)
		facts.Finish, _ = s.cluster.api.FinishOptions(ctx, g.Inventory, req.To) // only for the plan's notes; the step asks again
	}
	return facts
}
