package upgrade

import (
	"context"
	"path/filepath"

	"k8s.io/utils/ptr"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/merge"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
	"kubestep/upgrade/steps"
)

// gatherKubeadm reads the facts for the steps that run kubeadm, or that merge what it would write.
func (s *Session) gatherKubeadm(ctx context.Context, g *gathered, req model.Request) planner.KubeadmFacts {
	facts := planner.KubeadmFacts{Certificates: g.node.Certificates}
	finishes := req.Kind == model.KindFinish || len(req.Via) > 0
	if finishes || req.Kind == model.KindUpgrade || req.Kind == model.KindPatches {
		facts.Kubeadms, facts.KubeadmErr = s.deps.findKubeadm(ctx, req.Kubeadm...)
	}
	if g.Inventory == nil {
		return facts
	}
	api := s.cluster.api
	if facts.Patches = ptr.Deref(req.Patches, g.Inventory.Node(g.node.Name).Patches); facts.Patches != "" {
		facts.Patches, _ = filepath.Abs(facts.Patches) // kubeadm reports a directory that cannot be found
	}
	if finishes {
		onNode := g.ReadFile(kubeadm.KubeletConfigPath).Data
		facts.Kubelet, facts.KubeletErr = steps.KubeletChange(ctx, api, onNode, facts.Patches, req.ResetKubeletConfig)
	}
	if finishes && g.Manifests.HasControlPlane() {
		facts.Finish, _ = api.FinishOptions(ctx, g.Inventory, req.To) // only for the plan's notes; the step asks again
	}
	facts.Rollout = func(addon kubeadm.Addon) (cluster.Rollout, error) { return api.Rollout(ctx, addon) }
	if g.Inventory.Config == nil {
		return facts
	}
	facts.NewerDefaults = func(b kubeadm.Binary, file manifest.File, version manifest.Version) (merge.Result, error) {
		return s.deps.newerDefaults(b, ctx, g.kubeadmInputs(version, facts.Patches), file)
	}
	facts.UpgradeAddon = func(
		b kubeadm.Binary, addon kubeadm.Addon, version manifest.Version, planned map[string][]byte,
	) (kubeadm.AddonUpgrade, error) {
		return b.UpgradeAddon(ctx, addon, g.kubeadmInputs(version, facts.Patches), func(path string) (*merge.Value, error) {
			if object, ok := planned[path]; ok {
				return merge.Parse(object)
			}
			return api.ReadObject(ctx, path)
		})
	}
	return facts
}

func (g *gathered) kubeadmInputs(version manifest.Version, patches string) kubeadm.Inputs {
	apiServer, _ := g.Manifests.Component(manifest.APIServer)
	return kubeadm.Inputs{
		Config: g.Inventory.Config, Node: g.node.Name, Endpoint: kubeadm.EndpointOf(apiServer), Version: version, Patches: patches,
	}
}

// gatherKubelet reads the facts for a restart of the kubelet, and for the warnings about a later one.
func (s *Session) gatherKubelet(ctx context.Context, g *gathered, req model.Request) (facts planner.KubeletFacts) {
	facts.KubeletObstacles = func(release manifest.Version) []lint.Finding {
		return s.kubelet.Obstacles(release, s.node.KubeletHost(ctx))
	}
	if last := model.Unfinished(g.Records); req.Kind != model.KindKubelet || last != nil && last.Request == req.Identity() {
		return facts
	}
	s.progress.Activityf("trying the new kubelet with this node's configuration")
	facts.Binaries, facts.BinariesErr = s.node.ReadKubeletBinaries(ctx, req.Path)
	facts.PodsToEvict = func() (int, error) {
		req.Drain.Kubeconfig, req.Drain.Node = s.opts.Kubeconfig, g.node.Name
		return s.deps.Drainer.Pods(ctx, req.Drain)
	}
	return facts
}
