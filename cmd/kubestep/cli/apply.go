package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func (a *app) applyCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindApply}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Put a manifest in place, with lint, proof and undo",
		Long: `Apply replaces the manifest that defines the same pod as FILE, or adds one for a
new pod. It works for any static pod, also one that is down. Keep FILE outside
the manifests directory.`,
		Example: "  kubestep apply ./kube-vip.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			file := manifest.Read(args[0])
			if file.Data == nil && errors.Is(file.Err, manifest.ErrUnreadable) {
				return nil, usageErrorf("%s %w", args[0], file.Err)
			}
			req.Path, req.Content = file.Path, file.Data
			return a.change(common, req)
		}, formatDiff),
	}
	addStandInFlag(cmd, &req)
	common.addTo(cmd)
	return cmd
}

func (a *app) restartCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindRestart}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "restart NAME",
		Short: "Restart a static pod, and prove that it came back",
		Long: `Restart gives a static pod a fresh start, as after a change to a certificate or a
configuration file. NAME is a component's, a pod's or a manifest's name.`,
		Example: "  kubestep restart kube-apiserver",
		Args:    cobra.ExactArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			req.Components = []manifest.Component{fullName(args[0])}
			return a.change(common, req)
		}),
	}
	addStandInFlag(cmd, &req)
	common.addTo(cmd)
	return cmd
}
