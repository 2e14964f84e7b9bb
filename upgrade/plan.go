package upgrade

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"kubestep/internal/rulebook"
	"kubestep/manifest/lint"
)

// Plan is what a run would do, and what stands in its way. Changing its fields does not change the run.
type Plan struct {
	Steps    []Step
	Findings []lint.Finding
	// Fingerprint stands for every manifest as it is, and every change to one.
	Fingerprint string
	// Route is set when the target is several minors away.
	Route []Hop
	// Resumes is the ID of the unfinished run that the plan picks up, if any.
	Resumes string
	// Locked says that another run holds the node or the cluster.
	Locked bool

	refused bool
	record  *record
	files   directory
	// abort says to undo the resumed run's current step.
	abort bool
}

// Refused reports whether a finding forbids the run.
func (p *Plan) Refused() bool { return p.refused }

// Changes reports whether there is anything to do.
func (p *Plan) Changes() bool {
	return p.Resumes != "" || slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Result == Planned })
}

// Plan makes every check and works out the steps. A refusal is in the plan's findings, not in the error.
func (s *Session) Plan(ctx context.Context, req Request) (*Plan, error) {
	f, err := s.gatherInTurn(ctx, req)
	if err != nil {
		return nil, err
	}
	if f.blocked {
		return &Plan{Findings: f.findings, Locked: f.locked, refused: true}, nil
	}

	p := &planner{facts: f, req: req, opts: s.opts, state: f.files}
	if err := p.plan(); err != nil {
		return nil, err
	}
	r := p.record()
	if want := s.opts.ExpectPlan; want != "" && want != r.Fingerprint && !p.carriedOut(want) {
		p.findings.add(lint.Error, rulePlanDrifted, aboutKubestep, "the plan's fingerprint is %s, not %s", r.Fingerprint, want).
			hint("a manifest, a pod or the command has changed since the plan was approved; review the plan again")
	}
	if !s.opts.Offline {
		s.preflight(ctx, p)
	}

	plan := &Plan{
		Steps: stepsOf(r.Tasks), Findings: rulebook.Skip(unique(p.findings), s.opts.Skip), Fingerprint: r.Fingerprint,
		Route: p.route, Resumes: r.ID, record: r, files: f.files, abort: p.abort,
	}
	plan.refused = lint.HasError(plan.Findings)
	return plan, ctx.Err()
}

// record returns the run that the plan resumes, or a new one that is not yet on disk.
func (p *planner) record() *record {
	if p.resumed != nil {
		return p.resumed
	}
	r := &record{
		Format:  recordFormat,
		Run:     Run{Kind: p.req.Kind, Command: p.opts.Command, Who: p.opts.Who, Outcome: OutcomeUnfinished},
		Request: p.req.identity(), Fingerprint: fingerprint(p.files, p.tasks), ManifestsDir: p.opts.ManifestsDir,
		ClusterWorked: p.clusterWorks(), Alone: p.alone(), Tasks: p.tasks,
	}
	for _, file := range p.files {
		changed := slices.ContainsFunc(p.tasks, func(t *task) bool { return t.File == file.Name() })
		if p.health[file.Name()].current && (changed || p.files.role(file).IsControlPlane()) {
			r.Watched = append(r.Watched, file.Name())
		}
	}
	return r
}

// carriedOut reports whether the approved plan has been run, and has left nothing to do.
func (p *planner) carriedOut(fingerprint string) bool {
	return !slices.ContainsFunc(p.tasks, (*task).pending) &&
		slices.ContainsFunc(p.records, func(r *record) bool { return r.Fingerprint == fingerprint && r.Outcome == OutcomeDone })
}

// fingerprint leaves out kubeadm-config's step. That falls to whichever node is
// last, which must not void a plan that was approved before the first began.
func fingerprint(files directory, tasks []*task) string {
	hash := sha256.New()
	for _, file := range files {
		_, _ = fmt.Fprintf(hash, "%q %q\n", file.Name(), file.Data)
	}
	for _, t := range tasks {
		if t.Action != ActionKubeadmConfig {
			_, _ = fmt.Fprintf(hash, "%s %q %q %q %q %t\n", t.Action, t.File, t.To, t.After, t.Source, t.StandIn)
		}
	}
	return hex.EncodeToString(hash.Sum(nil))[:16]
}

// unique drops repeats, and puts errors last, where a terminal leaves them in view.
func unique(all []lint.Finding) []lint.Finding {
	var kept []lint.Finding
	for _, f := range all {
		if !slices.Contains(kept, f) {
			kept = append(kept, f)
		}
	}
	order := []lint.Severity{lint.Info, lint.Warning, lint.Error}
	slices.SortStableFunc(kept, func(a, b lint.Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return kept
}
