package upgrade

import (
	"context"
	"log/slog"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/internal/rulebook"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
)

// Plan is what a run would do, and what stands in its way. Changing its fields does not change the run.
type Plan struct {
	Steps    []model.Step
	Findings []lint.Finding
	// Fingerprint stands for every manifest as it is, and every change to one.
	Fingerprint string
	// Route is set when the target is several minors away.
	Route []planner.Hop
	// EtcdRoute is where --etcd auto takes every member.
	EtcdRoute etcd.Route
	// Rehearsal has no Result if there was none.
	Rehearsal Rehearsal
	// Resumes is the ID of the unfinished run that the plan resumes, if any.
	Resumes string
	// Restore is set for a restore in stages, and Stage is then the last one to run.
	Restore *model.StagedRestore
	Stage   model.Stage
	// Locked says that another run holds the node or the cluster.
	Locked bool

	refused   bool
	planned   *planner.Plan
	manifests model.Manifests
}

// Refused reports whether a finding forbids the run.
func (p *Plan) Refused() bool { return p.refused }

// Changes reports whether there is anything to do.
func (p *Plan) Changes() bool {
	return p.Resumes != "" || slices.ContainsFunc(p.Steps, func(s model.Step) bool { return s.Result == model.Planned })
}

// Plan makes every check and works out the steps. A refusal is in the plan's findings, not in the error.
func (s *Session) Plan(ctx context.Context, req model.Request) (*Plan, error) {
	g, err := s.gatherInTurn(ctx, req)
	if err != nil {
		return nil, err
	}
	if g.blocked {
		return logged(&Plan{Findings: g.findings, Locked: g.locked, refused: true}), nil
	}
	planned, err := s.planWithEtcdImages(ctx, g, req)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(g.findings, planned.Findings)
	var rehearsed Rehearsal
	if !s.opts.Offline {
		findings, rehearsed = s.preflight(ctx, &g.Facts, planned, findings)
	}
	findings = rulebook.Skip(findings.Sorted(), s.opts.Skip)
	record := planned.Record
	return logged(&Plan{
		Steps: record.Describe(), Findings: findings, Fingerprint: record.Fingerprint,
		Route: planned.Route, EtcdRoute: planned.EtcdRoute.Releases, Rehearsal: rehearsed, Resumes: record.ID,
		Restore: record.Restore, Stage: planned.Stage,
		refused: lint.HasError(findings), planned: planned, manifests: g.Manifests,
	}), ctx.Err()
}

// logged writes a plan to the debug log, without the findings' messages, which can quote a manifest.
func logged(plan *Plan) *Plan {
	for _, step := range plan.Steps {
		slog.Debug("planned a step", "action", step.Action, "component", step.Component, "from", step.From,
			"to", step.To, "result", step.Result)
	}
	for _, f := range plan.Findings {
		slog.Debug("a check has a finding", "severity", f.Severity, "rule", f.Rule, "component", f.Component,
			"file", f.File, "line", f.Line)
	}
	slog.Debug("made the plan", "refused", plan.refused, "resumes", plan.Resumes, "fingerprint", plan.Fingerprint)
	return plan
}
