package status

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"kubestep/cluster"
	"kubestep/cmd/kubestep/report"
	"kubestep/upgrade/model"
)

func TestPrometheus(t *testing.T) {
	in := healthyCluster(t, "cp1", "cp2")
	for i := range in.Inventory.Instances {
		if instance := &in.Inventory.Instances[i]; instance.Node == "cp2" && instance.Component.IsKubernetes() {
			instance.Emulated = v("1.33.0")
		}
	}
	in.Node.Reversible = []*model.Record{{Summary: model.Summary{ID: "7", Started: time.Unix(1000, 0)}}}
	in.Node.Unfinished = &UnfinishedRun{ID: "8"}
	in.Node.Certificates = []cluster.Certificate{{File: "pki/\"odd\"\n\xff.crt", Expires: time.Unix(2000, 0)}}
	var text strings.Builder
	status, findings := Build(*in)
	status.Prometheus(report.NewWriter(&text), findings)

	// This is the parser and the linter of `promtool check metrics`.
	if problems, err := promlint.New(strings.NewReader(text.String())).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v %v:\n%s", err, problems, &text)
	}
	for _, line := range []string{
		`kubestep_cluster_reachable 1`,
		`kubestep_skew_violations{component="kubelet"} 2`,
		`kubestep_skew_violations{component="etcd"} 0`,
		`kubestep_members{component="kube-apiserver",verdict="ok",version="1.34.0"} 2`,
		`kubestep_unfinished_runs 1`,
		`kubestep_upgrade_uncommitted 1`,
		`kubestep_upgrade_uncommitted_since_timestamp_seconds 1000`,
		`kubestep_findings{rule="upgrade-uncommitted",severity="warning"} 1`,
		`kubestep_end_of_life_timestamp_seconds 1.7931456e+09`,
		`.crt"} 2000`,
	} {
		if !strings.Contains(text.String(), line+"\n") {
			t.Errorf("want %s in\n%s", line, &text)
		}
	}
}
