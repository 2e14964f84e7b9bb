package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kubestep/cluster/kubeadm"
	"kubestep/cmd/kubestep/report"
	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func (a *app) patchesCommand() *cobra.Command {
	var kubeadms []string
	var dryRun bool
	// It needs the facts of a dry run, and no lock.
	common := &changeFlags{Options: model.Options{DryRun: true, Keep: model.DefaultKeep}}
	cmd := &cobra.Command{
		Use:   "patches DIR",
		Short: "Write this node's hand edits as patches for kubeadm",
		Long: `Patches writes a patch file for everything in which this node's manifests and
kubelet configuration differ from what kubeadm would write. It first has kubeadm
render with them, and compares. "kubeadm upgrade --patches DIR" then loses
nothing. Other files in the directory stay, and no pod is changed.`,
		Example: "  kubestep patches /etc/kubernetes/patches",
		Args:    cobra.ExactArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (output, error) {
			if args[0] == "" {
				return nil, usageErrorf("name the directory for the patches")
			}
			return a.writePatches(common, args[0], kubeadms, dryRun)
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list the edits, and write nothing")
	cmd.Flags().StringArrayVar(&kubeadms, "kubeadm", nil, kubeadmFlagUsage)
	cmd.Flags().StringVar(&common.Kubeconfig, "kubeconfig", "", "`file` of credentials (default /etc/kubernetes/admin.conf)")
	return cmd
}

func (a *app) writePatches(flags *changeFlags, dir string, kubeadms []string, dryRun bool) (output, error) {
	c, err := a.openChange(flags, false)
	if err != nil {
		return nil, err
	}
	defer c.close()
	patches, err := c.session.PlanPatches(c.interrupts.ctx, dir, kubeadms)
	if c.interrupts.ctx.Err() != nil {
		return nil, errInterrupted
	} else if err != nil {
		return nil, err
	}
	out := &patchesOutput{Directory: patches.Dir, Patches: []patchOutput{}, ProvedWith: patches.ProvedWith, dryRun: dryRun}
	if out.Findings = patches.Findings; verdict(out.Findings) != nil {
		out.ProvedWith = nil
		return out, verdict(out.Findings)
	}
	for _, edits := range patches.Edits {
		patch := patchOutput{Target: edits.Target, Edits: kubeadm.DescribeChanges(edits.Changes)}
		for _, file := range edits.Patches {
			patch.Files = append(patch.Files, file.Name)
		}
		out.Patches = append(out.Patches, patch)
	}
	if out.Changed = patches.Changes; dryRun || !patches.Changes {
		return out, nil
	}
	if err := c.session.WritePatches(c.interrupts.ctx, patches); err != nil {
		out.ProvedWith = nil
		return out, &exitError{code: exitUnexpected, err: fmt.Errorf("the patches in %s may be incomplete: %w", patches.Dir, err),
			hint: "no pod was changed; fix the cause, and run the same command again"}
	}
	return out, nil
}

type patchesOutput struct {
	envelope
	// Directory is the absolute path of the patches.
	Directory string        `json:"directory"`
	Patches   []patchOutput `json:"patches"`
	// ProvedWith lists the releases of kubeadm that have written every edit with these patches.
	ProvedWith []manifest.Version `json:"provedWith,omitempty"`

	dryRun bool
}

type patchOutput struct {
	// Target is a component, or kubeletconfiguration.
	Target string `json:"target"`
	// Edits names the fields, without their values.
	Edits string   `json:"edits"`
	Files []string `json:"files"`
}

func (o *patchesOutput) print(w *report.Writer, _ format) {
	for _, patch := range o.Patches {
		w.Paragraph(w.Paint(report.Bold, patch.Target)+"  ", "  ", patch.Edits)
	}
	w.Findings(o.Findings)
	if len(o.ProvedWith) == 0 {
		return
	}
	text := "This node has no hand edit that kubeadm would lose."
	if len(o.Patches) > 0 {
		releases := listFlag[manifest.Version]{values: &o.ProvedWith}.String()
		text = fmt.Sprintf("\nWith the patches, kubeadm %s kept all of these edits.", strings.ReplaceAll(releases, ",", " and "))
	}
	if o.dryRun {
		w.Printf("%s Nothing was written.\n", text)
		return
	}
	w.Printf("%s\nGive kubeadm this flag in every upgrade of this node:\n  %s\n", text, report.Clean(shell.Join("--patches", o.Directory)))
}
