package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func (a *app) applyCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindApply}, &changeFlags{}
	var files []string
	cmd := &cobra.Command{
		Use:   "apply [FILE]",
		Short: "Put a manifest or its files in place, with lint, proof and undo",
		Long: `Apply replaces the manifest that defines the same pod as FILE, or adds one for a
new pod. It works for any static pod, also one that is down. Keep FILE outside
the manifests directory.

With --file it also replaces or adds a file that a manifest names, such as an
audit policy, and restarts every pod that names it.`,
		Example: `  kubestep apply ./kube-vip.yaml
  kubestep apply --file /etc/kubernetes/audit/policy.yaml=./policy.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (_ output, err error) {
			if len(args) == 0 && len(files) == 0 {
				return nil, usageErrorf("say what to apply: pass a manifest, or --file PATH=NEW")
			}
			if len(args) == 1 {
				req.Path = args[0]
				if req.Content, err = readGiven(req.Path); err != nil {
					return nil, err
				}
			}
			if req.Files, err = readNewFiles(files); err != nil {
				return nil, err
			}
			return a.change(common, req)
		}, formatDiff),
	}
	cmd.Flags().StringArrayVar(&files, "file", nil,
		"give the node's file PATH the content of NEW, as `PATH=NEW` (repeatable)")
	addStandInFlag(cmd, &req)
	common.addTo(cmd)
	return cmd
}

func readGiven(path string) ([]byte, error) {
	file := manifest.Read(path)
	if file.Data == nil && errors.Is(file.Err, manifest.ErrUnreadable) {
		return nil, usageErrorf("%s %w", path, file.Err)
	}
	return file.Data, nil
}

func readNewFiles(pairs []string) (files map[string][]byte, err error) {
	for _, pair := range pairs {
		path, source, _ := strings.Cut(pair, "=")
		if path == "" || source == "" {
			return nil, usageErrorf("--file takes PATH=NEW: the file on the node, and the one with its new content")
		}
		if path, err = nodePath(path); err != nil {
			return nil, err
		}
		if files == nil {
			files = map[string][]byte{}
		} else if files[path] != nil {
			return nil, usageErrorf("--file names %s twice", path)
		}
		if files[path], err = readGiven(source); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// nodePath checks the PATH of --file, which need not exist yet.
func nodePath(path string) (string, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		if _, err := readGiven(path); err != nil {
			return "", err
		}
	}
	return filepath.Abs(path)
}

func (a *app) restartCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindRestart}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "restart NAME",
		Short: "Restart a static pod, and prove that it came back",
		Long: `Restart gives a static pod a fresh start, as after a change to a certificate or a
configuration file. It shows how those files have changed since the pod last
worked, and puts the earlier ones back if it fails. NAME is a component's, a pod's
or a manifest's name.`,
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
