package cli

import (
	"github.com/spf13/cobra"

	"kubestep/upgrade/model"
)

func (a *app) finishCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindFinish}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "finish",
		Short: "Have kubeadm do the parts of an upgrade that are not static pods",
		Long: `Finish runs kubeadm's other phases: the add-ons, the kubelet's configuration and
RBAC. It touches no manifest, needs no registry, and keeps the values set by hand
in the kubelet's configuration. Run it on each control-plane node once all are
upgraded, with a kubeadm of the new minor.`,
		Example: "  kubestep finish --yes",
		Args:    cobra.NoArgs,
		RunE:    a.run(func(*cobra.Command, []string) (output, error) { return a.change(common, req) }),
	}
	addKubeadmFlags(cmd, &req)
	common.addTo(cmd)
	return cmd
}
