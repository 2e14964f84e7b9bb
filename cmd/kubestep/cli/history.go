package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kubestep/cmd/kubestep/report"
	"kubestep/upgrade/model"
	"kubestep/upgrade/store"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [RUN]",
		Short: "List past runs, or show one with its diffs, timings and logs",
		Long: `History lists the runs that this node keeps, with the size of each and the reason
that it is kept. A run that moved etcd or the API server by a minor is kept with
its snapshot, whatever --keep says, until a later minor upgrade succeeds.`,
		Example: "  kubestep history\n  kubestep history 7",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			records, err := store.Store{StateDir: a.stateDir}.Load()
			out := &historyOutput{Runs: runOutputs(records), detailed: len(args) == 1}
			if out.detailed {
				out.Runs = slices.DeleteFunc(out.Runs, func(r runOutput) bool { return r.ID != args[0] })
			}
			switch {
			case out.detailed && len(out.Runs) == 1:
				return out, nil
			case out.detailed && err == nil:
				return nil, noSuchRun(args[0])
			case err != nil && len(out.Runs) == 0:
				return nil, err
			}
			return out, err
		}),
	}
	cmd.AddCommand(a.historyRemoveCommand())
	return cmd
}

func noSuchRun(id string) error {
	return &exitError{code: exitUsage, err: fmt.Errorf("there is no run %q", id), hint: "see `kubestep history`"}
}

type historyOutput struct {
	envelope
	// Runs are the runs kept on this node, oldest first.
	Runs     []runOutput `json:"runs"`
	detailed bool
}

type runOutput struct {
	model.Summary
	// Kept says why pruning leaves the run. It is absent if the next run will prune it.
	Kept store.KeepReason `json:"kept,omitempty"`
	// Size is the bytes in the run's directory, snapshots included.
	Size  int64        `json:"size"`
	Steps []stepOutput `json:"steps"`

	record *model.Record
}

func runOutputs(records []*model.Record) []runOutput {
	keep := model.DefaultKeep
	if len(records) > 0 {
		keep = cmp.Or(records[len(records)-1].Keep, keep)
	}
	reasons, outputs := store.Retention(records, keep), []runOutput{}
	for _, r := range records {
		outputs = append(outputs, runOutput{
			Summary: r.Summary, Kept: reasons[r.ID], Size: store.Size(r), Steps: stepOutputs(r.Describe()), record: r,
		})
	}
	return outputs
}

var keepExplanations = map[store.KeepReason]string{
	store.KeepMinor:         "it is the way back from a minor, and stays until a later minor upgrade succeeds",
	store.KeepRestoreSource: "it holds the snapshot that a later run restores",
	store.KeepLastGood:      "it is the newest run that changed a pod and ended well",
	store.KeepRecent:        "it is among the newest runs, as counted by --keep",
}

func (o *historyOutput) print(w *report.Writer, _ format) {
	switch {
	case o.detailed:
		printRun(w, o.Runs[0])
		return
	case len(o.Runs) == 0:
		w.Printf("No runs yet.\n")
		return
	}
	rows := [][]string{{"RUN", "STARTED", "TIME", "OUTCOME", "KEPT", "SIZE", "WHAT"}}
	for _, r := range o.Runs {
		rows = append(rows, []string{
			r.ID, r.Started.Local().Format("2006-01-02 15:04"), took(r.Summary), string(r.Outcome),
			cmp.Or(string(r.Kept), "-"), humanize.IBytes(uint64(r.Size)), summary(r.record),
		})
	}
	w.Table(rows)
	w.Printf("\n`kubestep history RUN` shows a run in full, and `kubestep history remove RUN`\ndeletes it.\n")
}

func took(run model.Summary) string {
	if run.Ended.IsZero() {
		return "-"
	}
	return run.Ended.Sub(run.Started).Round(time.Second).String()
}

// summary names a run by its last change to a pod.
func summary(run *model.Record) string {
	for _, step := range slices.Backward(run.Describe()) {
		switch {
		case step.File == "" || step.Result == model.Unchanged || run.Kind == model.KindRestore || run.Kind == model.KindCommit:
		case step.From != step.To && (run.Kind == model.KindUpgrade || run.Kind == model.KindRollback):
			return fmt.Sprintf("%s %s", run.Kind, report.Change(step))
		default:
			return fmt.Sprintf("%s %s", run.Kind, step.Component)
		}
	}
	return string(run.Kind)
}

func printRun(w *report.Writer, run runOutput) {
	for _, field := range [][2]string{
		{"Run", run.ID}, {"Command", run.Command}, {"By", run.Who},
		{"Started", run.Started.Local().Format(time.RFC3339)}, {"Took", took(run.Summary)},
		{"Outcome", string(run.Outcome)}, {"Error", run.Error}, {"Backups", run.Dir},
		{"Size", humanize.IBytes(uint64(run.Size))}, {"Kept", keepExplanations[run.Kept]},
	} {
		if field[1] != "" {
			w.Paragraph(fmt.Sprintf("%-9s", field[0]+":"), strings.Repeat(" ", 9), field[1])
		}
	}
	w.Printf("\n")
	w.Steps(run.record.Describe())
	w.Evidence(run.record.Describe(), 1000)
}
