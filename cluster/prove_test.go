package cluster

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubestep/manifest"
)

// leaseServer is an API server in memory that knows only Leases. With no network, a test can use a fake clock.
type leaseServer struct {
	refusesWrites bool
	// renewing are the components whose leases are renewed. The others have no leader.
	renewing []manifest.Component
}

func (s leaseServer) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	lease := coordinationv1.Lease{TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}}
	if slices.Contains(s.renewing, manifest.Component(path.Base(request.URL.Path))) {
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("cp1_id"), RenewTime: new(metav1.NowMicro())}
	}
	if request.Method != http.MethodGet && s.refusesWrites {
		response.WriteHeader(http.StatusForbidden)
	}
	err := json.NewEncoder(response).Encode(lease)
	return response.Result(), err
}

// kubeconfigFor writes a file that names a server and has no credentials.
func kubeconfigFor(t *testing.T, server string) string {
	kubeconfig := filepath.Join(t.TempDir(), "admin.conf")
	must(t, os.WriteFile(kubeconfig, []byte(`{"apiVersion": "v1", "kind": "Config", "current-context": "a",
		"clusters": [{"name": "a", "cluster": {"server": "`+server+`"}}],
		"contexts": [{"name": "a", "context": {"cluster": "a"}}]}`), 0o600))
	return kubeconfig
}

func (s leaseServer) connect(t *testing.T) *Client {
	client, err := Connect(Options{Kubeconfig: kubeconfigFor(t, "https://api.invalid")})
	must(t, err)
	client.servers[0].Client = &http.Client{Transport: s}
	return client
}

var defaultElections = []Election{DefaultElection(manifest.ControllerManager), DefaultElection(manifest.Scheduler)}

func TestProveSaysWhichComponentFailed(t *testing.T) {
	const manager, scheduler = manifest.ControllerManager, manifest.Scheduler
	for _, test := range []struct {
		name    string
		server  leaseServer
		failed  manifest.Component
		message string
	}{
		{"none", leaseServer{renewing: elected}, "", ""},
		{"the scheduler", leaseServer{renewing: []manifest.Component{manager}}, scheduler, "kube-scheduler has no leader"},
		{"the controller manager", leaseServer{renewing: []manifest.Component{scheduler}}, manager,
			"kube-controller-manager has no leader"},
		{"both of them", leaseServer{}, manager,
			"kube-controller-manager has no leader\nkube-scheduler has no leader"},
		{"writes", leaseServer{refusesWrites: true, renewing: elected}, manifest.APIServer, "no write to the API succeeds"},
		{"writes and the scheduler", leaseServer{refusesWrites: true, renewing: []manifest.Component{manager}},
			manifest.APIServer, "no write to the API succeeds"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				leaders, err := test.server.connect(t).Prove(t.Context(), defaultElections...)
				if test.failed == "" {
					if err != nil || len(leaders) != 2 || leaders[0].Node != "cp1" {
						t.Errorf("got %+v and %v, want two leaders", leaders, err)
					}
					return
				}
				proof, ok := errors.AsType[*ProofError](err)
				if !ok || proof.Components[0] != test.failed || !strings.Contains(err.Error(), test.message) {
					t.Errorf("got %#v (%v), want a failure of %s with %q", proof, err, test.failed, test.message)
				}
			})
		})
	}
}
