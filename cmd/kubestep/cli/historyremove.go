package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kubestep/cmd/kubestep/report"
	"kubestep/internal/disk"
	"kubestep/upgrade/model"
	"kubestep/upgrade/store"
)

func (a *app) historyRemoveCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "remove RUN",
		Short: "Delete a run with its backups and snapshots",
		Long: `Remove deletes a run from the history, also one that pruning keeps. The run can
then no longer be rolled back, and its snapshots are gone. It changes no pod.`,
		Example: "  kubestep history remove 7",
		Args:    cobra.ExactArgs(1),
		RunE:    a.run(func(_ *cobra.Command, args []string) (output, error) { return a.removeRun(args[0], dryRun) }),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be deleted, and delete nothing")
	return cmd
}

func (a *app) removeRun(id string, dryRun bool) (output, error) {
	if !dryRun && !a.yes && !a.canAsk() {
		return nil, usageErrorf("there is no terminal to ask on: " +
			"pass --yes to go ahead, or --dry-run to see what would be deleted")
	}
	if !dryRun {
		unlock, err := disk.Lock(a.manifestsDir)
		if errors.Is(err, disk.ErrLocked) {
			return nil, &exitError{code: exitLocked, hint: "try again when it has ended",
				err: errors.New("another kubestep is already changing this node; nothing was deleted")}
		} else if err != nil {
			return nil, &exitError{code: exitRefused, err: fmt.Errorf("the node cannot be locked: %w", err),
				hint: "run it as root, and check --manifests-dir"}
		}
		defer unlock()
	}
	history := store.Store{FS: disk.OS{}, StateDir: a.stateDir}
	records, err := history.Load()
	if err != nil {
		return nil, &exitError{code: exitRefused, err: fmt.Errorf("%w; nothing was deleted", err),
			hint: "move that run's directory out of " + a.stateDir}
	}
	i := slices.IndexFunc(records, func(r *model.Record) bool { return r.ID == id })
	if i < 0 {
		return nil, noSuchRun(id)
	}
	if err := store.CheckRemovable(records, records[i]); err != nil {
		return nil, &exitError{code: exitRefused, err: err,
			hint: "first undo the unfinished run with `kubestep rollback`, or run its command again"}
	}
	out := &removeOutput{Run: runOutputs(records)[i]}
	if dryRun {
		return out, nil
	}
	if !a.yes {
		out.print(a.stderr, formatText)
		if !a.ask(context.Background(), "Delete it?", false) {
			return nil, &exitError{code: exitRefused, err: errors.New("not confirmed; nothing was deleted")}
		}
	}
	if err := history.Remove(records, records[i]); err != nil {
		return nil, fmt.Errorf("deleting run %s: %w", id, err)
	}
	out.Changed = true
	return out, nil
}

type removeOutput struct {
	envelope
	// Run is the run that was deleted, or would be.
	Run runOutput `json:"run"`
}

func (o *removeOutput) print(w *report.Writer, _ format) {
	verb := "This would delete"
	if o.Changed {
		verb = "Deleted"
	}
	size := humanize.IBytes(uint64(o.Run.Size))
	w.Paragraph("", "", fmt.Sprintf("%s run %s (%s, %s).", verb, o.Run.ID, summary(o.Run.record), size))
	for _, step := range o.Run.Steps {
		if step.Snapshot != "" {
			w.Paragraph("  ", "  ", "with the snapshot "+step.Snapshot)
		}
	}
	if why := keepExplanations[o.Run.Kept]; why != "" && !o.Changed {
		w.Paragraph("", "", "Pruning keeps it because "+why+".")
	}
}
