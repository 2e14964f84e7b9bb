package cli

import (
	"github.com/spf13/cobra"

	"kubestep/upgrade/model"
)

func (a *app) finishCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindFinish}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "finish",
		Short: "Upgrade the add-ons, the kubelet's configuration and RBAC",
		Long: `Finish does the parts of an upgrade that are not static pods. It keeps hand edits
to CoreDNS, kube-proxy and the kubelet's configuration, waits for each rollout,
and undoes one that fails. Run it on each node, the workers last, once every
control-plane node is upgraded. It needs a kubeadm of the new minor.`,
		Example: "  kubestep finish --yes",
		Args:    cobra.NoArgs,
		RunE:    a.run(func(*cobra.Command, []string) (output, error) { return a.change(common, req) }),
	}
	addKubeadmFlags(cmd, &req)
	common.addTo(cmd)
	return cmd
}
