package cli

import (
	"github.com/spf13/cobra"

	"kubestep/upgrade/model"
)

func (a *app) certsCommand() *cobra.Command {
	common := &changeFlags{}
	renew := &cobra.Command{
		Use:   "renew",
		Short: "Renew this node's certificates, also after they have expired",
		Long: `Renew signs the certificates and kubeconfig files that kubeadm manages again, with
the same keys and names. It keeps the old files, restarts the pods that hold an
old certificate, and checks the dates of what is served. It needs no API server
once they have expired. Run it on each control-plane node.`,
		Example: "  kubestep certs renew --dry-run\n  kubestep certs renew --yes",
		Args:    cobra.NoArgs,
		RunE: a.run(func(*cobra.Command, []string) (output, error) {
			return a.change(common, model.Request{Kind: model.KindRenewCerts})
		}),
	}
	common.addTo(renew)
	return commandGroup("certs", "Renew the control plane's certificates", renew)
}
