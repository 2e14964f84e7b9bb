package cli

import (
	"github.com/spf13/cobra"

	"kubestep/upgrade/model"
)

func (a *app) rollbackCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindRollback}, &changeFlags{}
	var allowDowngrade, allowRemoval bool
	cmd := &cobra.Command{
		Use:   "rollback [RUN]",
		Short: "Undo a run, the last by default",
		Long: `Rollback undoes a whole run in reverse order, with the same checks and proof as
an upgrade. It keeps hand edits made since, or refuses and shows them. It passes
over earlier rollbacks, so running it twice does not redo anything.`,
		Example: "  kubestep rollback\n  kubestep rollback 7 --dry-run",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			if len(args) == 1 {
				req.Run = args[0]
			}
			if allowDowngrade {
				a.skip = append(a.skip, model.RuleDowngrade)
			}
			if allowRemoval {
				a.skip = append(a.skip, model.RuleComponentRemoval)
			}
			return a.change(common, req)
		}, formatDiff),
	}
	cmd.Flags().BoolVar(&allowDowngrade, "allow-minor-downgrade", false,
		"accept the risk of going back a Kubernetes minor")
	cmd.Flags().BoolVar(&allowRemoval, "allow-component-removal", false,
		"delete a control-plane manifest that the run added")
	addStandInFlag(cmd, &req)
	common.addTo(cmd)
	return cmd
}
