package cli

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"kubestep/cluster"
	"kubestep/cmd/kubestep/report"
	"kubestep/cmd/kubestep/status"
	"kubestep/internal/disk"
	"kubestep/internal/rulebook"
	"kubestep/upgrade/model"
	"kubestep/upgrade/store"
)

func (a *app) statusCommand() *cobra.Command {
	var kubeconfig, from string
	var kubeletSkew int
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show every component's version, and whether the skew policy allows it",
		Long: `Status lists each component of the cluster with its version, the range that the
skew policy allows it, and a verdict. It also reports lease holders, end of
life, drift from kubeadm-config and an upgrade that stopped part of the way.

On a control-plane node, as root, it adds what is on disk against what runs,
etcd's health, certificates and an unfinished run.

It changes nothing, and exits 3 if it finds an error. With -o prometheus it exits
0 whatever it finds, since the errors are among the metrics.`,
		Example: `  kubestep status
  kubestep status --kubeconfig ~/.kube/config -o markdown
  kubectl get nodes,pods -A -o json | kubestep status --from -`,
		Args: cobra.NoArgs,
		RunE: a.run(func(cmd *cobra.Command, _ []string) (output, error) {
			if kubeletSkew < 0 {
				return nil, usageErrorf("--max-kubelet-skew counts minors, and cannot be %d", kubeletSkew)
			}
			in := status.Input{MaxKubeletLag: &kubeletSkew, Now: time.Now()}
			var err error
			if cmd.Flags().Changed("from") {
				in.Inventory, err = a.readSavedCluster(from)
			} else {
				a.readLiveStatus(cmd.Context(), kubeconfig, &in)
			}
			if err != nil {
				return nil, err
			}
			out := &statusOutput{}
			out.Report, out.Findings = status.Build(in)
			out.Findings = rulebook.Skip(out.Findings, a.skip)
			if a.format == formatPrometheus {
				return out, nil
			}
			return out, verdict(out.Findings)
		}, formatMarkdown, formatPrometheus),
	}
	flags := cmd.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", cluster.AdminKubeconfig, "`file` of credentials for the cluster")
	flags.StringVar(&from, "from", "", "read saved kubectl output from a `file`, or - for stdin")
	flags.IntVar(&kubeletSkew, "max-kubelet-skew", 3, "`minors` that a kubelet may lag; 3 at most")
	cmd.MarkFlagsMutuallyExclusive("kubeconfig", "from")
	return cmd
}

func (a *app) readSavedCluster(path string) (*cluster.Inventory, error) {
	saved, name := a.streams.In, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageErrorf("--from: %w", err)
		}
		defer func() { _ = file.Close() }()
		saved, name = file, path
	}
	inventory, err := cluster.ReadSaved(saved)
	if err != nil {
		return nil, &exitError{
			code: exitUsage, err: fmt.Errorf("%s: %w", name, err),
			hint: "--from takes the output of `kubectl get nodes,pods -A -o json`",
		}
	}
	return inventory, nil
}

func (a *app) readLiveStatus(ctx context.Context, kubeconfig string, in *status.Input) {
	var tools sync.WaitGroup
	defer tools.Wait()
	tools.Go(func() { in.Tools = status.FindTools(ctx) })

	in.Node, in.NodeErr = status.ReadNode(ctx, a.manifestsDir, a.node)
	options := cluster.Options{Kubeconfig: kubeconfig}
	if in.Node != nil {
		options.LocalServer = cluster.ServerURL(in.Node.Files)
		runs, interrupted, err := a.readRuns()
		if err != nil {
			in.Node.Findings = append(in.Node.Findings, status.NotChecked("the history of runs", err))
		}
		in.Node.Unfinished, in.Node.Reversible = interrupted, model.UncommittedRuns(runs)
	}
	client, err := cluster.Connect(options)
	if err == nil {
		in.Inventory, err = client.Inventory(ctx)
	}
	in.Unreachable = err
}

// readRuns returns the history, and the run that has not ended and that no process is continuing, if there is one.
func (a *app) readRuns() ([]*model.Record, *status.UnfinishedRun, error) {
	// The lock is checked before and after the read, so that a run that starts or ends meanwhile is not reported.
	live := disk.Locked(a.manifestsDir)
	runs, err := store.Store{StateDir: a.stateDir}.Load()
	last := model.Unfinished(runs)
	if last == nil || live || disk.Locked(a.manifestsDir) {
		return runs, nil, err
	}
	return runs, &status.UnfinishedRun{ID: last.ID, Command: last.Command, NextStage: last.NextStage()}, err
}

type statusOutput struct {
	envelope
	status.Report
}

func (o *statusOutput) print(w *report.Writer, f format) {
	switch f {
	case formatMarkdown:
		o.Markdown(w, o.Findings)
	case formatPrometheus:
		o.Prometheus(w, o.Findings)
	default:
		o.Text(w, o.Findings)
	}
}
