package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kubestep/cluster/etcd"
	"kubestep/cmd/kubestep/report"
	"kubestep/internal/shell"
	"kubestep/upgrade"
	"kubestep/upgrade/model"
)

func (a *app) restoreCommand() *cobra.Command {
	req, common := model.Request{Kind: model.KindRestore}, &changeFlags{}
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put etcd back to a snapshot",
		Long: `Restore verifies the file, stops the API server and etcd, replaces etcd's data and
proves the control plane back. Every change since the snapshot is lost; the old
data is kept. With --with-manifests the components also go back to the versions
that they had then, which is the way back from a minor upgrade.

With several members, run each --stage on every node before the next stage:
prepare, stop, replace and start. Each prints what to run next.`,
		Example: `  kubestep etcd restore /root/etcd.db
  kubestep etcd restore /var/lib/kubestep/runs/7/2-etcd.db --with-manifests
  kubestep etcd restore /root/etcd.db --stage prepare`,
		Args: cobra.ExactArgs(1),
		RunE: a.run(func(_ *cobra.Command, args []string) (_ output, err error) {
			if req.Path, err = filepath.Abs(args[0]); err != nil {
				return nil, err
			}
			if r := req.Restore; r.Stage == "" && (r.ID != etcd.RestoreID{} || r.Members != nil || r.Prepared != nil) {
				return nil, usageErrorf("--restore-id, --member and --prepared are for a restore in stages: add --stage")
			}
			req.Restore.Members = mergeMembers(req.Restore.Members)
			return a.change(common, req)
		}),
	}
	flags, restore := cmd.Flags(), &req.Restore
	flags.Var(versionFlag{&req.Etcd}, "etcd", "etcd `version` to start on the data (default: the one that wrote it)")
	flags.BoolVar(&restore.WithManifests, "with-manifests", false, "also go back to the versions that wrote the snapshot")
	flags.Var(stageFlag{&restore.Stage}, "stage", "`stage` to run: prepare, stop, replace or start")
	flags.TextVar(&restore.ID, "restore-id", etcd.RestoreID{}, "`ID` that the first node printed when it prepared")
	flags.Var(listFlag[etcd.Member]{&restore.Members, parseMember}, "member",
		"member of the restored cluster, as `NAME=PEER_URL` (repeatable; default: the snapshot's)")
	flags.StringSliceVar(&restore.Prepared, "prepared", nil, "what another node printed when it prepared, as `NAME=CODE` (repeatable)")
	common.addTo(cmd)
	return cmd
}

type stageFlag struct{ value *model.Stage }

func (f stageFlag) Type() string   { return "string" }
func (f stageFlag) String() string { return string(*f.value) }

func (f stageFlag) Set(text string) error {
	if *f.value = model.Stage(text); !slices.Contains(model.Stages(), *f.value) {
		return fmt.Errorf("expected one of %s", listFlag[model.Stage]{values: new(model.Stages())})
	}
	return nil
}

func parseMember(text string) (etcd.Member, error) {
	name, url, _ := strings.Cut(text, "=")
	if name == "" || url == "" {
		return etcd.Member{}, errors.New("expected NAME=PEER_URL, such as cp1=https://192.0.2.1:2380")
	}
	return etcd.Member{Name: name, PeerURLs: []string{url}}, nil
}

// mergeMembers joins the URLs of a member that is named more than once.
func mergeMembers(given []etcd.Member) (members []etcd.Member) {
	for _, m := range given {
		if i := slices.IndexFunc(members, func(other etcd.Member) bool { return other.Name == m.Name }); i >= 0 {
			members[i].PeerURLs = append(members[i].PeerURLs, m.PeerURLs...)
		} else {
			members = append(members, m)
		}
	}
	return members
}

// restoreOutput describes a restore in stages.
type restoreOutput struct {
	// ID is what --restore-id takes. It is absent from the plan of a restore that no node has prepared.
	ID etcd.RestoreID `json:"id,omitzero"`
	// Members are the names of the restored cluster's members.
	Members []string `json:"members"`
	// Prepared is what the other nodes' --prepared takes, once this node has prepared.
	Prepared string `json:"prepared,omitempty"`
	// NextStage is the one that this node has yet to run.
	NextStage model.Stage `json:"nextStage,omitempty"`

	plan     *upgrade.Plan
	snapshot string
}

func newRestoreOutput(plan *upgrade.Plan) *restoreOutput {
	if plan.Restore == nil || plan.Stage == "" {
		return nil
	}
	o := &restoreOutput{plan: plan}
	for _, m := range plan.Restore.Members {
		o.Members = append(o.Members, m.Name)
	}
	if plan.Resumes != "" || len(plan.Steps) == 0 {
		o.ID = plan.Restore.ID
	}
	return o
}

func (o *restoreOutput) setRun(run *model.Record) {
	unpacked := run.StepFor(model.ActionUnpack)
	if unpacked == nil || unpacked.Result == model.Done {
		o.ID, o.Prepared = run.Restore.ID, run.Restore.Confirmation(run.Restore.Member)
	}
	if unpacked != nil && run.Error == "" {
		o.NextStage, o.snapshot = run.NextStage(), unpacked.Source
	}
}

func (o *restoreOutput) printNext(w *report.Writer) {
	restore := o.plan.Restore
	command := func(stage model.Stage, more ...string) {
		words := append([]string{"kubestep", "etcd", "restore", o.snapshot, "--stage", string(stage)}, more...)
		w.Printf("  %s\n", report.Clean(shell.Join(words...)))
	}
	others := slices.DeleteFunc(slices.Clone(o.Members), func(name string) bool { return name == restore.Member })
	switch {
	case o.NextStage == "":
	case o.NextStage == model.StageStop && len(others) > 0:
		w.Printf("\nThis node is prepared, and nothing has stopped. Its confirmation is\n  %s\n", report.Clean(o.Prepared))
		w.Paragraph("", "", "Prepare "+strings.Join(others, " and ")+" too, with a copy of the file and the same options:")
		command(model.StagePrepare, "--restore-id", o.ID.String())
		w.Printf("Then run this on every node, with each node's confirmation:\n")
		for i := range others {
			others[i] += "=CODE"
		}
		command(model.StageStop, "--prepared", strings.Join(append([]string{o.Prepared}, others...), ","))
	default:
		w.Printf("\nOnce every node has come this far, run this on each:\n")
		command(o.NextStage)
	}
}
