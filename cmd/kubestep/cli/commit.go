package cli

import (
	"github.com/spf13/cobra"

	"kubestep/upgrade/model"
)

func (a *app) commitCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindCommit}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "commit",
		Short: "Make a reversible upgrade final",
		Long: `Commit ends an upgrade that was made with --reversible. It takes a snapshot, and
removes --emulated-version from this node's components, so that they behave as
their own release. Run it on each control-plane node. The last one also cancels
etcd's downgrade and records the version in kubeadm-config.

This is the point of no return. Afterwards, the only way back is the snapshot.`,
		Example: "  kubestep commit --dry-run\n  kubestep commit --yes",
		Args:    cobra.NoArgs,
		RunE:    a.run(func(*cobra.Command, []string) (output, error) { return a.change(common, req) }, formatDiff),
	}
	addStandInFlag(cmd, &req)
	common.addTo(cmd)
	return cmd
}
