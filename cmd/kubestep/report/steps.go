package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
)

// versions returns a step's two sides as briefly as tells them apart.
func versions(step model.Step) (from, to string) {
	before, after := manifest.Image(step.From), manifest.Image(step.To)
	if step.File == "" && step.Action != model.ActionAddon || step.From != step.To && before.Tag() == after.Tag() {
		return step.From, step.To
	}
	return cmp.Or(before.Tag(), step.From) + emulation(step.Before), cmp.Or(after.Tag(), step.To) + emulation(step.After)
}

func emulation(file manifest.File) string {
	if !file.Emulates() {
		return ""
	}
	return " as " + file.EmulatedVersion().Series()
}

// Change says in a few words what a step does.
func Change(step model.Step) string {
	from, to := versions(step)
	switch {
	case step.Result == model.Unchanged:
		return strings.TrimSpace(to + " unchanged")
	case step.Action == model.ActionRestore:
		return "restore the snapshot, on " + to
	case step.Action == model.ActionUnpack:
		return "unpack the snapshot"
	case step.Action == model.ActionStopAll:
		return "stop this node's control plane"
	case step.Action == model.ActionReplaceData:
		return "replace etcd's data"
	case step.Action == model.ActionStart:
		return "start, at " + to
	case step.Action == model.ActionRemove, step.Action == model.ActionRestart:
		return string(step.Action)
	case step.Action == model.ActionRenewCerts && to != "":
		return "renew the certificates until " + to
	case step.Action == model.ActionRenewCerts:
		return "renew the certificates"
	case step.Action == model.ActionDrain:
		return "cordon and drain the node"
	case step.Action == model.ActionUncordon:
		return "let pods be scheduled on the node again"
	case step.Action == model.ActionAddon && from == to:
		return "change its objects"
	case step.Action == model.ActionFinish:
		return strings.TrimSpace("run kubeadm " + to)
	case step.File != "" && step.Before.Data == nil:
		return "add, at " + to
	case step.File != "" && (from == to || from == ""):
		return "change " + step.File
	}
	return fmt.Sprintf("%s -> %s", cmp.Or(from, "unset"), cmp.Or(to, "unset"))
}

// Steps prints each step with its notes and its diff.
func (w *Writer) Steps(steps []model.Step) {
	for i, step := range steps {
		heading := Change(step)
		if step.Result != model.Planned && step.Result != model.Unchanged {
			heading += ": " + string(step.Result)
		}
		if !step.Ended.IsZero() {
			heading += " in " + Seconds(step.Ended.Sub(step.Started))
		}
		w.Paragraph(w.Paint(Bold, fmt.Sprintf("%d. %s", i+1, Clean(string(step.Component))))+"  ", "   ", heading)
		for _, note := range step.Notes {
			w.Paragraph("   - ", "     ", note)
		}
		if step.Snapshot != "" {
			w.Paragraph("   - ", "     ", "snapshot: "+step.Snapshot)
		}
		w.Diff("   ", step.Diff())
		for _, file := range step.Files {
			w.Diff("   ", file.Diff())
		}
		if step.Result != model.Unchanged || i == len(steps)-1 {
			w.Printf("\n")
		}
	}
}

// Results prints the closing table of a run.
func (w *Writer) Results(steps []model.Step) {
	rows := [][]string{{"COMPONENT", "FROM", "TO", "RESULT", "TIME"}}
	for _, step := range steps {
		from, to := versions(step)
		took := "-"
		if !step.Ended.IsZero() {
			took = Seconds(step.Ended.Sub(step.Started))
		}
		rows = append(rows,
			[]string{string(step.Component), cmp.Or(from, "-"), cmp.Or(to, "-"), string(step.Result), took})
	}
	w.Table(rows)
}

// Evidence prints what failed steps left behind, with at most so many lines of each log.
func (w *Writer) Evidence(steps []model.Step, most int) {
	lines := func(heading string, lines []string) {
		if len(lines) > 0 {
			w.Printf("%s\n", w.Paint(Bold, Clean(heading)))
			for _, line := range lines[max(0, len(lines)-most):] {
				w.Printf("  %s\n", Clean(line))
			}
			w.Printf("\n")
		}
	}
	for _, step := range steps {
		lines(fmt.Sprintf("The last lines logged in the step of %s:", step.Component), step.Log)
		lines("From the kubelet's journal:", slices.Compact(slices.Clone(step.Journal)))
	}
}

// Route prints the way to a target that is several minors off.
func (w *Writer) Route(route []planner.Hop) {
	for i, hop := range route {
		w.Printf("%s\n", w.Paint(Bold, fmt.Sprintf("Hop %d of %d: Kubernetes %s", i+1, len(route), hop.Series)))
		for _, note := range hop.Notes {
			w.Paragraph("  - ", "    ", note)
		}
		w.Findings(hop.Findings)
		w.Printf("\n")
	}
}
