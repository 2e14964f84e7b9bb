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
	cmd := &cobra.Command{
		Use:   "edit NAME",
		Short: "Edit a static pod's manifest, with lint, proof and undo",
		Long: `Edit opens a copy of the manifest in $EDITOR, outside the manifests directory,
and offers it again if a check fails. NAME is a component's, a pod's or a
manifest's name. An edit that does not end up in place is kept.`,
		Example: "  kubestep edit kube-apiserver",
		Args:    cobra.ExactArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			req.Components = []manifest.Component{fullName(args[0])}
			c, err := a.openChange(common)
			if err != nil {
				return nil, err
			}
			defer c.close()
			return c.edit(req)
		}, formatDiff),
	}
	addStandInFlag(cmd, &req)
	common.addTo(cmd)
	return cmd
}

func (c *change) edit(req model.Request) (out output, err error) {
	original, err := c.session.Locate(req.Components[0])
	req.Base, req.Content = original.Data, original.Data
	if err != nil || original.Data == nil || c.session.Resumes(req) {
		plan, err := c.plan(req) // it resumes the run, or says what is missing
		if err != nil {
			return nil, err
		}
		return c.carryOut(plan)
	}

	dir, err := os.MkdirTemp("", "kubestep-edit-")
	if err != nil {
		return nil, err
	}
	draft := filepath.Join(dir, original.Name())
	defer func() {
		if edited, _ := os.ReadFile(draft); bytes.Equal(edited, original.Data) || err == nil && !c.flags.DryRun {
			_ = os.RemoveAll(dir)
			return
		}
		c.progress.Pause()
		c.stderr.Paragraph("", "", "Your edit is kept; to try it again:\n  "+shell.Join("kubestep", "apply", draft))
	}()
	if err := os.WriteFile(draft, original.Data, 0o600); err != nil {
		return nil, err
	}

	for {
		if req.Content, err = c.runEditor(draft); err != nil {
			return nil, err
		}
		plan, err := c.plan(req)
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
