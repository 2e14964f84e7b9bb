package cli

import (
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cmd/kubestep/report"
	"kubestep/manifest/mask"
	"kubestep/node/rehearsal"
	"kubestep/upgrade"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
)

// changeOutput is the result of a plan or a run.
type changeOutput struct {
	envelope
	// Fingerprint is what --expect-plan takes.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Route is set when the target is several minors away.
	Route []planner.Hop `json:"route,omitempty"`
	// EtcdRoute lists the releases that --etcd auto takes every member through.
	EtcdRoute etcd.Route `json:"etcdRoute,omitempty"`
	// Rehearsal is set when one was made.
	Rehearsal *upgrade.Rehearsal `json:"rehearsal,omitempty"`
	// Restore is set for a restore in stages.
	Restore *restoreOutput `json:"restore,omitempty"`
	// Resumes is the ID of the unfinished run that is resumed.
	Resumes string `json:"resumes,omitempty"`
	// Run is the ID of the run, for history and rollback.
	Run     string        `json:"run,omitempty"`
	Outcome model.Outcome `json:"outcome,omitempty"`
	// FollowUps lists what remains to be done after a run.
	FollowUps []cluster.FollowUp `json:"owed,omitempty"`
	// Notices are what the run had to say on the way, such as that there is no journal.
	Notices []string `json:"notices,omitempty"`
	// Unit is the systemd unit that --detach started.
	Unit string `json:"unit,omitempty"`

	plan  *upgrade.Plan
	steps []model.Step
	// patches are for -o diff.
	patches []string
	// shown says that the plan has been printed already.
	shown bool
}

func newChangeOutput(plan *upgrade.Plan) *changeOutput {
	o := &changeOutput{plan: plan, steps: plan.Steps, Route: plan.Route, EtcdRoute: plan.EtcdRoute, Resumes: plan.Resumes}
	if o.Findings, o.Steps = plan.Findings, stepOutputs(plan.Steps); !plan.Refused() {
		o.Fingerprint = plan.Fingerprint
	}
	if o.Restore = newRestoreOutput(plan); plan.Rehearsal.Result != rehearsal.NotMade {
		o.Rehearsal = &plan.Rehearsal
	}
	return o
}

func (o *changeOutput) setRun(run *model.Record) {
	o.Run, o.Outcome, o.Changed, o.ran = run.ID, run.Outcome, run.Changed(), true
	o.steps = run.Describe()
	o.Steps = stepOutputs(o.steps)
	if o.Restore != nil {
		o.Restore.setRun(run)
		// Every stage continues one run, and has changed something only if a step of its own was left.
		o.Changed = !slices.EqualFunc(o.plan.Steps, o.steps, func(a, b model.Step) bool {
			return a.Result == b.Result && b.Started.IsZero() == a.Started.IsZero()
		})
	}
}

func (o *changeOutput) print(w *report.Writer, f format) {
	switch {
	case f == formatDiff:
		for _, patch := range o.patches {
			if w.IsTerminal() {
				w.Diff("", patch)
			} else {
				w.Printf("%s", patch)
			}
		}
	case !o.shown:
		o.printPlan(w)
	case o.Unit != "":
		w.Printf("Running as %[1]s. Follow it with\n  journalctl -f -o cat -u %[1]s\n"+
			"and see how it ended with `kubestep history`.\n", o.Unit)
	case o.Run != "":
		w.Printf("\n")
		w.Evidence(o.steps, 15)
		w.Results(o.steps)
		if o.Outcome == model.OutcomeDone {
			w.Printf("\nRun %s is done.\n", o.Run)
		} else if o.Restore != nil {
			o.Restore.printNext(w)
		}
	}
	if len(o.FollowUps) > 0 {
		w.Printf("\n%s\n", w.Paint(report.Bold, "Next steps:"))
	}
	for _, followUp := range o.FollowUps {
		w.Paragraph("- ", "  ", fmt.Sprintf("%s, on %s:", followUp.What, cluster.NodeList(followUp.Nodes)))
		for _, command := range followUp.Commands {
			w.Printf("    %s\n", report.Clean(command))
		}
	}
}

func (o *changeOutput) printPlan(w *report.Writer) {
	if o.Resumes != "" {
		w.Printf("Resuming run %s, which is unfinished.\n\n", o.Resumes)
	}
	w.Route(o.Route)
	w.Steps(o.steps)
	w.Findings(o.Findings)
	if len(o.Findings) > 0 && !o.plan.Refused() {
		w.Printf("\n")
	}
	switch {
	case o.plan.Refused():
	case o.plan.Changes():
		printRehearsal(w, o.plan.Rehearsal)
		w.Printf("Plan fingerprint: %s\n", o.Fingerprint)
	default:
		w.Printf("Nothing to do.\n")
	}
}

func printRehearsal(w *report.Writer, r upgrade.Rehearsal) {
	switch r.Result {
	case rehearsal.Passed:
		w.Printf("The rehearsal passed in %.1f s.\n", r.Seconds)
	case rehearsal.Remembered:
		w.Printf("The rehearsal has passed before, with the same images, manifests and files.\n")
	}
	if r.ResourcesListed > 0 {
		w.Printf("On a copy of the cluster's data, the API server listed all %d resources.\n", r.ResourcesListed)
	}
	if r.OutageSeconds > 0 {
		w.Printf("Expect this node to serve no API for about %.0f s in all.\n", r.OutageSeconds)
	}
}

// makePatches works out each manifest's net change.
func (o *changeOutput) makePatches() error {
	var patches []string
	steps := slices.DeleteFunc(slices.Clone(o.steps), func(s model.Step) bool {
		return s.Result != model.Planned || s.File == ""
	})
	for i, first := range steps {
		sameFile := func(s model.Step) bool { return s.File == first.File }
		if slices.IndexFunc(steps, sameFile) < i {
			continue
		}
		after := first.After
		for _, later := range steps[i:] {
			if sameFile(later) {
				after = later.After
			}
		}
		patch, err := mask.Patch(first.File, first.Before.Data, after.Data)
		if err != nil {
			return &exitError{code: exitRefused, err: fmt.Errorf("no patch is printed for %s: %w", first.File, err),
				hint: "leave out -o diff to see the change with the secret masked"}
		}
		patches = append(patches, patch)
	}
	o.patches = patches
	return nil
}
