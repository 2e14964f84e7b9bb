package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func (a *app) editCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindEdit}, &changeFlags{}
	var path string
	cmd := &cobra.Command{
		Use:   "edit [NAME]",
		Short: "Edit a static pod's manifest or one of its files, with lint, proof and undo",
		Long: `Edit opens a copy of the manifest in $EDITOR, outside the manifests directory,
and offers it again if a check fails. NAME is a component's, a pod's or a
manifest's name. An edit that does not end up in place is kept.

With --file it edits a file that a manifest names instead, such as an audit
policy, and restarts every pod that names it.`,
		Example: "  kubestep edit kube-apiserver\n  kubestep edit --file /etc/kubernetes/audit/policy.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			if (len(args) == 1) == (path != "") {
				return nil, usageErrorf("say what to edit: pass either a pod's name or --file PATH")
			}
			c, err := a.openChange(common, path != "")
			if err != nil {
				return nil, err
			}
			defer c.close()
			if path != "" {
				return c.editFile(req, path)
			}
			return c.editManifest(req, fullName(args[0]))
		}, formatDiff),
	}
	cmd.Flags().StringVar(&path, "file", "", "edit the file at this `path` on the node")
	addStandInFlag(cmd, &req)
	common.addTo(cmd)
	return cmd
}

// A draft is something that can be edited.
type draft struct {
	name     string
	original []byte
	// request asks for a content to be put in place, and applyArguments does the same for a saved file.
	request        func(content []byte) model.Request
	applyArguments func(saved string) []string
}

func (c *change) editManifest(req model.Request, name manifest.Component) (output, error) {
	original, _ := c.session.Locate(name) // the plan says what is missing
	req.Components, req.Base = []manifest.Component{name}, original.Data
	return c.edit(draft{
		name: original.Name(), original: original.Data,
		request:        func(content []byte) model.Request { req.Content = content; return req },
		applyArguments: func(saved string) []string { return []string{saved} },
	})
}

func (c *change) editFile(req model.Request, given string) (output, error) {
	path, err := nodePath(given)
	if err != nil {
		return nil, err
	}
	if req.Base, err = readGiven(path); err != nil {
		return nil, err
	}
	return c.edit(draft{
		name: filepath.Base(path), original: req.Base,
		request:        func(content []byte) model.Request { req.Files = map[string][]byte{path: content}; return req },
		applyArguments: func(saved string) []string { return []string{"--file", path + "=" + saved} },
	})
}

func (c *change) edit(d draft) (out output, err error) {
	if unedited := d.request(d.original); d.original == nil || c.session.Resumes(unedited) {
		plan, err := c.plan(unedited) // it resumes the run, or says what is missing
		if err != nil {
			return nil, err
		}
		return c.carryOut(plan)
	}

	dir, err := os.MkdirTemp("", "kubestep-edit-")
	if err != nil {
		return nil, err
	}
	saved := filepath.Join(dir, d.name)
	defer func() {
		if edited, _ := os.ReadFile(saved); bytes.Equal(edited, d.original) || err == nil && !c.flags.DryRun {
			_ = os.RemoveAll(dir)
			return
		}
		c.progress.Pause()
		c.stderr.Paragraph("", "",
			"Your edit is kept; to try it again:\n  kubestep apply "+shell.Join(d.applyArguments(saved)...))
	}()
	if err := os.WriteFile(saved, d.original, 0o600); err != nil {
		return nil, err
	}

	for {
		content, err := c.runEditor(saved)
		if err != nil {
			return nil, err
		}
		plan, err := c.plan(d.request(content))
		if err != nil {
			return nil, err
		}
		if !plan.Refused() || plan.Locked || !c.canAsk() {
			return c.carryOut(plan)
		}
		c.stderr.Findings(plan.Findings)
		if !c.ask(c.interrupts.ctx, "Edit it again?", true) {
			result := newChangeOutput(plan)
			result.shown = true
			return result, refusal(plan)
		}
	}
}

func (c *change) runEditor(path string) ([]byte, error) {
	// The variable is a shell command by convention; the path stays one word.
	editor := cmp.Or(os.Getenv("EDITOR"), os.Getenv("VISUAL"), "vi")
	cmd := exec.Command("/bin/sh", "-c", editor+` "$@"`, "sh", path)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.streams.In, c.streams.Err, c.streams.Err
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("the editor (%s) failed, so nothing was changed: %w", editor, err)
	}
	return os.ReadFile(path)
}
