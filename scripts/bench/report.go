package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"kubestep/e2e/lab"
	"kubestep/e2e/lab/outage"
)

func wall(r result) time.Duration                { return r.Wall }
func rehearsal(r result) time.Duration           { return r.Rehearsal }
func writeOutage(r result) time.Duration         { return r.Load.Outage }
func longestGap(r result) time.Duration          { return r.Load.LongestGap }
func noControllerManager(r result) time.Duration { return r.Load.NoControllerManager }
func noScheduler(r result) time.Duration         { return r.Load.NoScheduler }

var durations = []func(result) time.Duration{wall, writeOutage, longestGap, noControllerManager, noScheduler}

// report prints Markdown: medians, but each run's failed requests, and the sums of the writes lost and of the nodes
// that went NotReady, since a median could hide those.
func report(w io.Writer, s settings, all results) error {
	var table, timelines strings.Builder
	table.WriteString("| Scenario | Tool | Runs | Wall | Write outage | Longest gap | No controller manager | No scheduler | " +
		"Failed requests | Writes lost | Nodes NotReady | Peak memory |\n")
	table.WriteString("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, scenario := range s.scenarios {
		for _, tool := range s.tools {
			runs := all.of(scenario.runBy(tool), tool)
			fmt.Fprintf(&table, "| %s | %s | %s |\n", scenario.name, tool, strings.Join(summary(runs), " | "))
			if took := median(runs, rehearsal); took > 0 {
				fmt.Fprintf(&timelines, "\n%s: the rehearsal beforehand took %.1f s.\n", scenario.name, took.Seconds())
			}
			if scenario.runBy(tool) == scenario {
				fmt.Fprintf(&timelines, "\n%s, %s, the run with the median wall time:\n\n%s", scenario.name, tool, timeline(typical(runs)))
			}
		}
		if theirs, ours := all.of(scenario.runBy(kubeadm), kubeadm), all.of(scenario, kubestep); len(theirs) > 0 && len(ours) > 0 {
			fmt.Fprintf(&table, "| %s | kubeadm ÷ kubestep | | %s | | | | |\n", scenario.name, strings.Join(ratios(theirs, ours), " | "))
		}
	}
	_, err := io.WriteString(w, table.String()+timelines.String())
	return err
}

func summary(runs results) []string {
	cells := []string{fmt.Sprint(len(runs))}
	for _, duration := range durations {
		cells = append(cells, fmt.Sprintf("%.2f s", median(runs, duration).Seconds()))
	}
	peak := median(runs, func(r result) int { return r.PeakKiB })
	var failed []string
	notReady := 0
	for _, r := range runs {
		notReady += len(r.NotReady)
		failed = append(failed, fmt.Sprint(len(r.Load.Failures)))
	}
	return append(cells, strings.Join(failed, ", "), fmt.Sprint(runs.lost()), fmt.Sprint(notReady), fmt.Sprintf("%.0f MB", megabytes(peak)))
}

func megabytes(kibibytes int) float64 { return float64(kibibytes) * 1024 / 1e6 }

func ratios(theirs, ours results) []string {
	var cells []string
	for _, duration := range durations {
		cell := "–"
		if divisor := median(ours, duration); divisor > 0 {
			cell = fmt.Sprintf("%.1f", median(theirs, duration).Seconds()/divisor.Seconds())
		}
		cells = append(cells, cell)
	}
	return cells
}

func median[N int | time.Duration](runs results, value func(result) N) N {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b result) int { return cmp.Compare(value(a), value(b)) })
	return (value(sorted[(len(runs)-1)/2]) + value(sorted[len(runs)/2])) / 2
}

func typical(runs results) result {
	return slices.SortedFunc(slices.Values(runs), func(a, b result) int { return cmp.Compare(a.Wall, b.Wall) })[len(runs)/2]
}

// timeline merges what the tool printed with what the load saw, in seconds from the tool's start.
func timeline(r result) string {
	lines := slices.Concat(r.Lines,
		gapLines(r.Load.WriteGaps, "writes"),
		gapLines(r.Load.ControllerGaps, "controllers"),
		gapLines(r.Load.SchedulerGaps, "scheduling decisions"),
		[]lab.Line{{At: r.Start.Add(r.Wall), Text: "* " + string(r.Tool) + " exits"}})
	const shownFailures = 10
	for _, failure := range r.Load.Failures[:min(shownFailures, len(r.Load.Failures))] {
		lines = append(lines, lab.Line{At: failure.Start, Text: "* a request fails: " + failure.Error})
	}
	slices.SortStableFunc(lines, func(a, b lab.Line) int { return a.At.Compare(b.At) })
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "    %6.2f  %s\n", line.At.Sub(r.Start).Seconds(), line.Text)
	}
	return text.String()
}

func gapLines(gaps []outage.Gap, what string) []lab.Line {
	var lines []lab.Line
	for _, gap := range gaps {
		lines = append(lines,
			lab.Line{At: gap.Start, Text: "* " + what + " stop"},
			lab.Line{At: gap.Start.Add(gap.Length), Text: fmt.Sprintf("* %s resume after %.2f s", what, gap.Length.Seconds())})
	}
	return lines
}
