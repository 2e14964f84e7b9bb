package upgrade

import (
	"context"
	"errors"
	"slices"

	"kubestep/internal/cluster"
	"kubestep/manifest"
)

// Chore is something that a person has still to do.
type Chore struct {
	What string `json:"what"`
	// Nodes are where to run the commands, one node after another.
	Nodes []string `json:"nodes"`
	// Commands are lines for a shell. One that starts with # differs between systems.
	Commands []string `json:"commands"`
}

// Owed lists, after a plan or a run, what remains before the whole cluster is at this node's version.
func (s *Session) Owed(ctx context.Context) ([]Chore, error) {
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
	var chores []Chore
	// A repair is planned without the cluster, and so without this step.
	if version := apiServer.Version(); inventory.Config != nil && inventory.Config.Version().Compare(version) != 0 && inventory.LastToReach(s.nodeName, manifest.APIServer, version) &&
		!slices.ContainsFunc(inventory.Instances, func(i cluster.Instance) bool { return i.Component.IsKubernetes() && i.Version.Compare(version) != 0 }) {
		chores = append(chores, Chore{"record the version in kubeadm-config", []string{s.nodeName}, []string{"kubestep upgrade --to " + version.String()}})
	}
	for _, task := range inventory.Owed(apiServer.Version()) {
		chores = append(chores, Chore(task))
	}
	return chores, nil
}
