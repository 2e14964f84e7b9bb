package upgrade

import (
	"context"
	"errors"
	"slices"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// FollowUps lists, after a plan or a run, what remains before the whole cluster is at this node's version.
func (s *Session) FollowUps(ctx context.Context) ([]cluster.FollowUp, error) {
	if s.cluster == nil || s.cluster.api == nil {
		return nil, errors.New("the cluster has not been reached")
	}
	files, _, err := model.ReadManifests(s.opts.ManifestsDir)
	if err != nil {
		return nil, err
	}
	apiServer, _ := files.Component(manifest.APIServer)
	node, version := s.kubelet.NodeName, apiServer.Version()
	if version.IsZero() {
		return nil, nil
	}
	inventory, err := s.cluster.api.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	inventory.Override(cluster.LocalMembers(node, files)...)
	followUps := inventory.FollowUps(version)

	// A repair is planned without the cluster, and so without kubeadm-config's step.
	atOtherVersion := func(i cluster.Instance) bool {
		return i.Component.IsKubernetes() && (i.Version.Compare(version) != 0 || i.Emulates())
	}
	allAtVersion := inventory.LastToReach(node, manifest.APIServer, version) &&
		!slices.ContainsFunc(inventory.Instances, atOtherVersion)
	if allAtVersion && inventory.Config != nil && inventory.Config.Version().Compare(version) != 0 {
		followUps = slices.Insert(followUps, 0, cluster.FollowUp{
			What: "record the version in kubeadm-config", Nodes: []string{node},
			Commands: []string{"kubestep upgrade --to " + version.String()},
		})
	}
	return followUps, nil
}
