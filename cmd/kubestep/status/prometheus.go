package status

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/cmd/kubestep/report"
	"kubestep/manifest/lint"
)

// Prometheus prints the report as gauges, for the textfile collector of node_exporter.
func (r Report) Prometheus(w *report.Writer, findings []lint.Finding) {
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) func(value float64, labelValues ...string) {
		vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "kubestep", Name: name, Help: help}, labels)
		registry.MustRegister(vector)
		return func(value float64, labelValues ...string) {
			for i, text := range labelValues {
				labelValues[i] = report.Clean(strings.ToValidUTF8(text, "?"))
			}
			vector.WithLabelValues(labelValues...).Add(value)
		}
	}
	count := func(rules ...lint.Rule) (n float64) {
		for _, f := range findings {
			n += oneIf(slices.Contains(rules, f.Rule))
		}
		return n
	}

	gauge("cluster_reachable", "Whether the cluster could be asked. If not, the other metrics cover this node alone.")(
		oneIf(count(cluster.RuleUnreachable) == 0))
	byRule := gauge("findings", "The findings of kubestep status.", "severity", "rule")
	for _, f := range findings {
		byRule(1, string(f.Severity), string(f.Rule))
	}
	members := gauge("members", "The running copies of a component at a version.", "component", "version", "verdict")
	violations := gauge("skew_violations", "The running copies of a component that the version skew policy does not allow.", "component")
	for _, row := range r.Members {
		copies := float64(max(1, len(row.Nodes)))
		members(copies, string(row.Component), row.Version.String(), string(row.Verdict))
		violations(copies*oneIf(row.Verdict == skew.TooOld || row.Verdict == skew.TooNew), string(row.Component))
	}
	gauge("kubeadm_drift_findings", "The findings about what kubeadm would change in the manifests.")(
		count("kubeadm-drift", "kubeadm-hand-edit", ruleConfigVersion))
	gauge("unfinished_runs", "The runs that were interrupted, on this node or another.")(count(ruleUnfinished, "cluster-run-unfinished"))
	gauge("upgrade_uncommitted", "Whether a reversible upgrade waits for kubestep commit.")(oneIf(r.Uncommitted != nil))
	if r.Uncommitted != nil && !r.Uncommitted.Since.IsZero() {
		gauge("upgrade_uncommitted_since_timestamp_seconds", "When this node made that upgrade.")(float64(r.Uncommitted.Since.Unix()))
	}
	if lastDay, err := time.Parse(time.DateOnly, r.EndOfLife); err == nil {
		gauge("end_of_life_timestamp_seconds", "When upstream support for the oldest API server ends.")(
			float64(lastDay.AddDate(0, 0, 1).Unix()))
	}
	if r.Node != nil {
		expiry := gauge("certificate_expiry_timestamp_seconds", "When a certificate of this node expires.", "file")
		for _, c := range r.Node.Certificates {
			if c.Problem == "" {
				expiry(float64(c.Expires.Unix()), c.File)
			}
		}
	}

	var text strings.Builder
	families, _ := registry.Gather() // gauges with valid labels cannot fail
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&text, family)
	}
	w.Printf("%s", text.String())
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
