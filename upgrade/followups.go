package upgrade

import (
	"context"
	"errors"
	"slices"

	"kubestep/cluster"
	"kubestep/manifest"
)

// FollowUps lists, after a plan or a run, what remains before the whole cluster is at this node's version.
func (s *Session) FollowUps(ctx context.Context) ([]cluster.FollowUp, error) {
	if s.api == nil {
		return nil, errors.New("the cluster has not been reached")
	}
	files, _, err := readDirectory(s.opts.ManifestsDir)
	if err != nil {
		return nil, err
	}
	inventory, err := s.api.Inventory(ctx)
	apiServer, _ := files.component(manifest.APIServer)
	if err != nil || apiServer.Version().IsZero() {
		return nil, err
	}
	inventory.Override(cluster.LocalMembers(s.nodeName, files)...)
	var chores []cluster.FollowUp
	// A repair is planned without the cluster, and so without this step.
	if version := apiServer.Version(); inventory.Config != nil && inventory.Config.Version().Compare(version) != 0 && inventory.LastToReach(s.nodeName, manifest.APIServer, version) &&
		!slices.ContainsFunc(inventory.Instances, func(i cluster.Instance) bool { return i.Component.IsKubernetes() && i.Version.Compare(version) != 0 }) {
		chores = append(chores, cluster.FollowUp{What: "record the version in kubeadm-config", Nodes: []string{s.nodeName}, Commands: []string{"kubestep upgrade --to " + version.String()}})
	}
	for _, task := range inventory.FollowUps(apiServer.Version()) {
		chores = append(chores, task)
	}
	return chores, nil
}
