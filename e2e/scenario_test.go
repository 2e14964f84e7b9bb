//go:build e2e

package e2e_test

import (
	"testing"

	"kubestep/e2e/lab"
)

// The kinds of cluster that several tests use. The lab forms each once and boots copies of it afterwards.
var (
	oneNode    = lab.Options{Version: "1.34.0"}
	threeNodes = lab.Options{Version: "1.34.0", Nodes: 3}
	// olderNode is one minor behind, in both Kubernetes and etcd.
	olderNode = lab.Options{Version: "1.33.4", Etcd: "3.5.32"}
)

// A scenario is a subtest that is given a healthy cluster with no history, and the first node of that cluster.
// It must not depend on any other scenario.
type scenario struct {
	name string
	run  func(*testing.T, *lab.Cluster, *lab.Node)
}

// runIsolated gives each scenario a fresh cluster, which it may leave in any state.
func runIsolated(t *testing.T, options lab.Options, scenarios ...scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			cluster := lab.Start(t, options)
			s.run(t, cluster, cluster.Nodes[0])
		})
	}
}

// runShared saves boots by handing a cluster from one scenario to the next. The next gets a fresh one if a scenario
// fails or leaves a manifest changed. A scenario must itself repair any other damage that it does.
// setUp, unless it is nil, prepares each fresh cluster.
func runShared(t *testing.T, options lab.Options, setUp func(*lab.Cluster), scenarios ...scenario) {
	reservation := lab.Reserve(t)
	defer reservation.Release()
	var reusable *lab.Cluster
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			var cluster *lab.Cluster
			if reusable != nil {
				cluster, reusable = reusable.With(t), nil
				for _, node := range cluster.Nodes {
					node.Must("rm", "-rf", "/var/lib/kubestep")
				}
			} else {
				cluster = reservation.Start(t, options)
				if setUp != nil {
					setUp(cluster)
				}
			}
			before := allManifests(cluster)
			s.run(t, cluster, cluster.Nodes[0])
			if !t.Failed() && allManifests(cluster) == before {
				reusable = cluster
			}
		})
	}
}

func allManifests(cluster *lab.Cluster) (all string) {
	for _, node := range cluster.Nodes {
		all += manifestsOf(node)
	}
	return all
}
