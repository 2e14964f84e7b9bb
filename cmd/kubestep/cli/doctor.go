package cli

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"kubestep/cluster"
	"kubestep/cmd/kubestep/doctor"
	"kubestep/cmd/kubestep/report"
	"kubestep/cmd/kubestep/status"
	"kubestep/internal/disk"
	"kubestep/internal/rulebook"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/upgrade/store"
)

func (a *app) doctorCommand() *cobra.Command {
	var kubeconfig string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say why a static pod is down, or is not what its manifest says",
		Long: `Doctor says, for each static pod on this node, whether what runs is what is on
disk. Where it is not, it shows the cause, the evidence and the next command.
A cause comes before its effects, so start at the top. It first shows what kind
of node it has found, and whether kubestep has been tested on that kind.

It needs root, and no API server. It changes nothing, and exits 3 if it finds
an error.`,
		Args: cobra.NoArgs,
		RunE: a.run(func(cmd *cobra.Command, _ []string) (output, error) {
			facts, err := doctor.Gather(cmd.Context(), a.manifestsDir, kubeconfig, a.node)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
				hint := "run it as root on a node; --manifests-dir names another directory"
				return nil, &exitError{code: exitUsage, err: err, hint: hint}
			} else if err != nil {
				return nil, err
			}
			history := store.Store{StateDir: a.stateDir}
			records, _ := history.Load() // runFindings reports an error
			facts.KnownGood = history.KnownGood(records)
			out := &doctorOutput{Node: facts.Description}
			out.Pods, out.Detailed = doctor.Diagnose(facts)
			out.Detailed = slices.Concat(a.runFindings(), out.Detailed)
			for i, f := range out.Detailed {
				out.Detailed[i].Finding = rulebook.Skip([]lint.Finding{f.Finding}, a.skip)[0]
				out.Findings = append(out.Findings, out.Detailed[i].Finding)
			}
			out.Detailed = append([]doctor.Finding{}, out.Detailed...) // never null
			return out, verdict(out.Findings)
		}),
	}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", cluster.AdminKubeconfig,
		"`file` of credentials, for reading the leases")
	return cmd
}

// runFindings come first, as a run that is under way or was interrupted may explain all the others.
func (a *app) runFindings() []doctor.Finding {
	if disk.Locked(a.manifestsDir) {
		return []doctor.Finding{doctor.RunUnderWay()}
	}
	var findings []doctor.Finding
	_, run, err := a.readRuns()
	if run != nil {
		findings = append(findings, doctor.Finding{Finding: run.Finding()})
	}
	if err != nil {
		findings = append(findings, doctor.Finding{Finding: status.NotChecked("the history of runs", err)})
	}
	return findings
}

type doctorOutput struct {
	envelope
	// Detailed takes the place of the envelope's findings in JSON, and has all of their fields.
	Detailed []doctor.Finding `json:"findings"`
	Pods     []doctor.Pod     `json:"pods"`
	// Node is absent if the kubelet's configuration cannot be read.
	Node *node.Description `json:"node,omitempty"`
}

func (o *doctorOutput) print(w *report.Writer, _ format) {
	if o.Node != nil {
		doctor.PrintNode(w, *o.Node)
	}
	doctor.Print(w, o.Pods, o.Detailed)
}
