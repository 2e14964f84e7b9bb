package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"kubestep/upgrade/model"
)

func (a *app) kubeletCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindKubelet}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "kubelet",
		Short: "Restart the kubelet into a newly installed binary",
		Long: `Kubelet checks the installed binary against this node's flags and configuration,
drains the node for a new minor, and restarts the kubelet. It proves that the
static pods and the Node came back, and otherwise goes back to the binary that
was running. On a worker, the drain needs an administrator's --kubeconfig.`,
		Example: "  kubestep kubelet\n  kubestep kubelet --binary ./kubelet --no-drain --yes",
		Args:    cobra.NoArgs,
		RunE: a.run(func(*cobra.Command, []string) (_ output, err error) {
			if common.Offline {
				return nil, usageErrorf("the kubelet is checked on its node, so this command cannot go with --offline")
			}
			if req.Path != "" {
				if req.Path, err = filepath.Abs(req.Path); err != nil {
					return nil, err
				}
			}
			return a.change(common, req)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Path, "binary", "", "`path` of the new kubelet (default the one that systemd starts)")
	flags.BoolVar(&req.NoDrain, "no-drain", false, "leave the node's pods running, as on a cluster of one node")
	flags.BoolVar(&req.Drain.DeleteEmptyDirData, "delete-emptydir-data", false, "also evict pods that lose their emptyDir volumes")
	flags.BoolVar(&req.Drain.DeleteUnmanaged, "delete-unmanaged-pods", false, "also evict pods that no controller starts again")
	common.addTo(cmd)
	return cmd
}
