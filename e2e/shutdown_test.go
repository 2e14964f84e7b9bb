//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

func TestShutdown(t *testing.T) {
	runShared(t, oneNode, nil,
		scenario{"an idle API server is killed sooner", idleServerIsKilledSooner},
		scenario{"a slow request finishes", slowRequestFinishes},
		scenario{"the stand-in stops during the settle time", standInStopsWhileSettling},
	)
}

func restartWithoutStandIn(node *lab.Node) *lab.Process {
	return node.StartKubestep(slices.Concat([]string{"restart", apiServer, withoutStandIn, unrehearsed}, unattended)...)
}

func idleServerIsKilledSooner(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	run := restartWithoutStandIn(node)
	run.WaitForOutput("is killed after 300ms")
	readAnswer(t, run.Wait(), exitDone).results("apiserver done")
}

// The request's body ends a second after the server has closed its port.
func slowRequestFinishes(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	client := node.Start("bash", "-c", `pki=/etc/kubernetes/pki
		key() { sed -n "s/ *client-$1-data: //p" /etc/kubernetes/admin.conf | base64 -d >"/run/admin-$1"; }
		key certificate; key key
		{
			echo '{"metadata":'
			for i in $(seq 3000); do (: </dev/tcp/127.0.0.1/6443) 2>/dev/null || break; sleep 0.02; done
			sleep 1; echo '{"name": "slow"}}'
		} | curl -sS --http1.1 -H Expect: -T - -X POST -H 'Content-Type: application/json' -o /dev/null -w '%{http_code}' \
			--cacert $pki/ca.crt --cert /run/admin-certificate --key /run/admin-key https://cp1:6443/api/v1/namespaces/default/configmaps`)
	node.Eventually("kubectl get --raw '/debug/api_priority_and_fairness/dump_requests?includeRequestDetails=1' | grep default/configmaps")
	run := restartWithoutStandIn(node)
	run.WaitForOutput("is killed after 2s")
	readAnswer(t, run.Wait(), exitDone).results("apiserver done")
	if result := client.Wait(); strings.TrimSpace(result.Stdout) != "201" {
		t.Errorf("the request did not finish: %v", result)
	}
}

func standInStopsWhileSettling(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	args := []string{"restart", apiServer, "--stand-in", unrehearsed}
	run := node.StartKubestep(append(args, "--yes", "--settle=60s")...)
	run.WaitForOutput("settling")
	node.Eventually(`test "$(pgrep -c -x kube-apiserver)" = 1`)
	kill(t, run)
	change(t, node, exitDone, args...).results("apiserver done")
	wantNoStandIn(t, node)
}
