package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kubestep/cmd/kubestep/report"
	"kubestep/upgrade"
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "history [RUN]",
		Short:   "List past runs, or show one with its diffs, timings and logs",
		Example: "  kubestep history\n  kubestep history 7",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			runs, err := upgrade.History(a.stateDir)
			out := &historyOutput{Runs: []runOutput{}, detailed: len(args) == 1}
			for _, run := range runs {
				if !out.detailed || run.ID == args[0] {
					out.Runs = append(out.Runs, runOutput{Run: run, Steps: stepOutputs(run.Steps)})
				}
			}
			switch {
			case out.detailed && len(out.Runs) == 1:
				return out, nil
			case out.detailed && err == nil:
				return nil, &exitError{code: exitUsage, err: fmt.Errorf("there is no run %q", args[0]), hint: "see `kubestep history`"}
			case err != nil && len(out.Runs) == 0:
				return nil, err
			}
			return out, err
		}),
	}
}

type historyOutput struct {
	envelope
	// Runs are the runs kept on this node, oldest first.
	Runs     []runOutput `json:"runs"`
	detailed bool
}

type runOutput struct {
	upgrade.Run
	Steps []stepOutput `json:"steps"`
}

func (o *historyOutput) print(w *report.Writer, _ format) {
	switch {
	case o.detailed:
		printRun(w, o.Runs[0].Run)
		return
	case len(o.Runs) == 0:
		w.Printf("No runs yet.\n")
		return
	}
	rows := [][]string{{"RUN", "STARTED", "TIME", "OUTCOME", "WHAT"}}
	for _, r := range o.Runs {
		rows = append(rows, []string{r.ID, r.Started.Local().Format("2006-01-02 15:04"), took(r.Run), string(r.Outcome), summary(r.Run)})
	}
	w.Table(rows)
	w.Printf("\n`kubestep history RUN` shows a run's diffs, timings and logs.\n")
}

func took(run upgrade.Run) string {
	if run.Ended.IsZero() {
		return "-"
	}
	return run.Ended.Sub(run.Started).Round(time.Second).String()
}

// summary names a run by its last change to a pod.
func summary(run upgrade.Run) string {
	for _, step := range slices.Backward(run.Steps) {
		switch {
		case step.File == "" || step.Result == upgrade.Unchanged || run.Kind == upgrade.KindRestore:
		case step.From != step.To && (run.Kind == upgrade.KindUpgrade || run.Kind == upgrade.KindRollback):
			return fmt.Sprintf("%s %s", run.Kind, report.Change(step))
		default:
			return fmt.Sprintf("%s %s", run.Kind, step.Component)
		}
	}
	return string(run.Kind)
}

func printRun(w *report.Writer, run upgrade.Run) {
	for _, field := range [][2]string{
		{"Run", run.ID}, {"Command", run.Command}, {"By", run.Who}, {"Started", run.Started.Local().Format(time.RFC3339)},
		{"Took", took(run)}, {"Outcome", string(run.Outcome)}, {"Error", run.Error}, {"Backups", run.Dir},
	} {
		if field[1] != "" {
			w.Paragraph(fmt.Sprintf("%-9s", field[0]+":"), strings.Repeat(" ", 9), field[1])
		}
	}
	w.Printf("\n")
	w.Steps(run.Steps)
	w.Evidence(run.Steps, 1000)
}
