package upgrade

import (
	"context"

	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
)

// gatherKubeadm reads the facts for the steps that run kubeadm.
func (s *Session) gatherKubeadm(ctx context.Context, g *gathered, req model.Request) planner.KubeadmFacts {
	facts := planner.KubeadmFacts{Certificates: g.node.Certificates}
	if req.Kind == model.KindFinish || len(req.Via) > 0 || req.RenewCerts {
		facts.Kubeadms, facts.KubeadmErr = s.deps.findKubeadm(ctx, req.Kubeadm...)
	}
	return facts
}
