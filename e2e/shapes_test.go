//go:build e2e

package e2e_test

import (
	"fmt"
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
				load, began := first.StartLoad(cluster.Endpoint()), time.Now()
				for _, node := range cluster.Nodes {
					start := time.Now()
					readAnswer(t, node.Kubestep("upgrade", "--to="+version, "--etcd=auto", "--yes", "-o", "json"), exitDone).rehearsed("passed")
					t.Logf("%s took %s to reach %s", node.Name, time.Since(start).Round(time.Second), version)
					node.RequireKubernetes(version)
				}
				wantNoWriteLost(t, load)
				if names := first.NotReadySince(began); len(names) > 0 {
					t.Errorf("these nodes went NotReady on the way to %s: %v", version, names)
				}
				wantInKubeadmConfig(t, first, "kubernetesVersion: v"+version)
			}
			cluster.WaitReady()
			for _, node := range cluster.Nodes {
				node.MustSh("kubestep status; kubestep doctor")
			}
			switch shape.Name {
			case "loaded":
				wantLoaded(t, first)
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

// wantLoaded checks that the cluster is as large as docs/support.md says.
func wantLoaded(t *testing.T, node *lab.Node) {
	t.Helper()
	var mebibytes, objects int
	answer := node.MustSh(`du -m /var/lib/etcd/member/snap/db | cut -f1
		pki=/etc/kubernetes/pki/etcd
		curl -fsS --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key \
			https://127.0.0.1:2379/v3/kv/range -d '{"key": "AA==", "range_end": "AA==", "count_only": true}' |
			sed 's/.*"count":"\([0-9]*\)".*/\1/'`)
	if _, err := fmt.Sscan(answer, &mebibytes, &objects); err != nil || mebibytes < 300 || objects < 50_000 {
		t.Errorf("want 300 MiB and 50,000 objects in etcd, but have %q (%v)", answer, err)
	}
	t.Logf("etcd has %d MiB and %d objects", mebibytes, objects)
}
