package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A target bounds one figure of one scenario: by a factor against kubeadm, or else by a limit.
type target struct {
	name     string
	scenario string
	figure   func(result) time.Duration
	factor   float64
	limit    time.Duration
}

var targets = []target{
	{name: "Patch upgrade: wall time", scenario: "patch", figure: wall, factor: 4},
	{name: "Patch upgrade: write outage", scenario: "patch", figure: writeOutage, factor: 7},
	{name: "Minor upgrade with etcd: write outage", scenario: "minor", figure: writeOutage, factor: 8},
	{name: "A new API server that crashes: write outage", scenario: "crash", figure: writeOutage, limit: 15 * time.Second},
	{name: "With `--stand-in`: longest gap between writes", scenario: "stand-in", figure: longestGap, limit: 500 * time.Millisecond},
}

const memoryLimitMB = 100

// judge compares kubestep with each target for which the scenarios have runs.
func judge(chosen []scenario, all results) string {
	var table strings.Builder
	row := func(name, want, got string, met bool) {
		fmt.Fprintf(&table, "| %s | %s | %s | %s |\n", name, want, got, map[bool]string{true: "yes", false: "NO"}[met])
	}
	var everyRun results
	for _, s := range chosen {
		theirs, ours := all.of(s.runBy(kubeadm), kubeadm), all.of(s, kubestep)
		everyRun = slices.Concat(everyRun, ours)
		for _, t := range targets {
			if t.scenario != s.name || len(ours) == 0 {
				continue
			}
			got := median(ours, t.figure)
			if t.limit > 0 {
				row(t.name, fmt.Sprintf("under %g s", t.limit.Seconds()), fmt.Sprintf("%.2f s", got.Seconds()), got < t.limit)
			} else if len(theirs) > 0 {
				factor := median(theirs, t.figure).Seconds() / got.Seconds()
				row(t.name, fmt.Sprintf("%g times less", t.factor), fmt.Sprintf("%.2f times less", factor), factor >= t.factor)
			}
		}
	}
	if len(everyRun) == 0 {
		return ""
	}
	peak := 0.0
	for _, r := range everyRun {
		peak = max(peak, megabytes(r.PeakKiB))
	}
	row("Acknowledged writes lost, in all runs", "none", fmt.Sprint(everyRun.lost()), everyRun.lost() == 0)
	row("Peak memory, in any run", fmt.Sprintf("under %d MB", memoryLimitMB), fmt.Sprintf("%.0f MB", peak), peak < memoryLimitMB)
	return "\n| kubestep | Target | Measured | Met |\n|---|---|--:|---|\n" + table.String()
}
