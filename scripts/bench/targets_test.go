package main

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kubestep/e2e/lab/outage"
)

func TestJudgesEveryTarget(t *testing.T) {
	const s = time.Second
	all := results{
		{Scenario: "patch", Tool: kubeadm, Wall: 96 * s, Load: outage.Report{Outage: 42 * s, Lost: 9}, PeakKiB: 900_000},
		{Scenario: "patch", Tool: kubestep, Wall: 24 * s, Load: outage.Report{Outage: 7 * s}},
		{Scenario: "minor", Tool: kubeadm, Load: outage.Report{Outage: 108 * s}},
		{Scenario: "minor", Tool: kubestep, Load: outage.Report{Outage: 12 * s, Lost: 1}, PeakKiB: 50_000},
		{Scenario: "crash", Tool: kubestep, Load: outage.Report{Outage: 15 * s}},
		{Scenario: "stand-in", Tool: kubestep, Load: outage.Report{LongestGap: s / 5}},
	}
	want := `
| kubestep | Target | Measured | Met |
|---|---|--:|---|
| Patch upgrade: wall time | 4 times less | 4.00 times less | yes |
| Patch upgrade: write outage | 7 times less | 6.00 times less | NO |
| Minor upgrade with etcd: write outage | 8 times less | 9.00 times less | yes |
| A new API server that crashes: write outage | under 15 s | 15.00 s | NO |
| With ` + "`--stand-in`" + `: longest gap between writes | under 0.5 s | 0.20 s | yes |
| Acknowledged writes lost, in all runs | none | 1 | NO |
| Peak memory, in any run | under 100 MB | 51 MB | yes |
`
	if diff := cmp.Diff(want, judge(scenarios, all)); diff != "" {
		t.Error(diff)
	}
}
