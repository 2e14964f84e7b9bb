//go:build e2e

package e2e_test

import (
	"testing"
	"time"

	"kubestep/e2e/lab"
	"kubestep/internal/support"
)

// TestShapes upgrades each cluster in docs/support.md by a minor and then by a patch, with the default settings.
func TestShapes(t *testing.T) {
	nodes := map[string]int{"haproxy": 3, "keepalived": 3, "worker": 3}
	for _, shape := range support.Shapes {
		t.Run(shape.Name, func(t *testing.T) {
			cluster := lab.Start(t, lab.Options{Version: "1.33.4", Etcd: "3.5.32", Shape: shape.Name, Nodes: nodes[shape.Name], Once: true})
			first := cluster.Nodes[0]
			for _, version := range []string{"1.34.0", "1.34.3"} {
				load := first.StartLoad(cluster.Endpoint())
				for _, node := range cluster.Nodes {
					start := time.Now()
					readAnswer(t, node.Kubestep("upgrade", "--to="+version, "--etcd=auto", "--yes", "-o", "json"), exitDone).rehearsed("passed")
					t.Logf("%s took %s to reach %s", node.Name, time.Since(start).Round(time.Second), version)
					node.RequireKubernetes(version)
				}
				wantNoWriteLost(t, load)
				wantInKubeadmConfig(t, first, "kubernetesVersion: v"+version)
			}
			cluster.WaitReady()
			for _, node := range cluster.Nodes {
				node.MustSh("kubestep status; kubestep doctor")
			}
			switch shape.Name {
			case "loaded":
				t.Log(first.MustSh(`du -m /var/lib/etcd/member/snap/db
					kubectl get --raw=/metrics | awk '/^apiserver_resource_objects/ {sum += $2} END {print sum, "objects"}'`))
				predictsTheOutage(t, first)
			case "external-etcd":
				reachesNoExternalEtcd(t, first)
			case "worker":
				first.Eventually("kubectl logs --since=3s deployment/callers | grep succeeded")
				t.Log(first.MustSh("kubectl logs --selector app=callers --tail=1"))
			}
		})
	}
}
