// Package planner turns facts and a request into steps and findings. It has no effects.
package planner

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// Plan is what a request comes to.
type Plan struct {
	// Record is the unfinished run that the plan resumes, or a new one with no ID.
	Record   *model.Record
	Findings model.Findings
	// Route is set when the target is several minors away.
	Route []Hop
	// EtcdRoute is set by --etcd auto.
	EtcdRoute EtcdRoute
	// Stage is the last one to run of a restore in stages.
	Stage model.Stage
	// RollsBack says to undo the resumed run's step in progress.
	RollsBack bool

	// Unstarted are the steps that the run would begin.
	Unstarted []*model.StepState
	// Edits has an entry for each of those that starts a pod.
	Edits map[*model.StepState]Edit
	// BeginsWithRepair says that the run can begin without the cluster.
	BeginsWithRepair bool
	// Inventory is that of the facts, with this node as its manifests have it. APIServerVersion is the release
	// that this node's behaves as.
	Inventory        *cluster.Inventory
	APIServerVersion manifest.Version
}

// Make plans a request. A refusal is in the plan's findings, and an error means a malformed request.
func Make(facts *Facts, req model.Request, opts model.Options) (*Plan, error) {
	p := newPlanner(facts, req, opts)
	if !p.resume() {
		if err := p.addSteps(); err != nil {
			return nil, err
		}
		p.enableEtcdDowngrades()
		p.restartForFiles()
		p.markRepairs()
		p.checkSuperseded()
		p.clearInterim()
		p.attachFiles()
		p.chooseStandIn()
		p.keepLeaseForNewPod()
	}
	p.checkManifests()
	p.checkSkew()
	p.checkEmulation()
	p.checkEtcd()
	p.checkNode()
	p.describe()

	record := p.record()
	p.checkFingerprint(record.Fingerprint)
	apiServer, _ := facts.Manifests.Component(manifest.APIServer)
	return &Plan{
		Record: record, Findings: p.findings, Route: p.route, EtcdRoute: p.etcdRoute, RollsBack: p.rollsBack,
		Stage:     req.Restore.Stage,
		Unstarted: p.unstarted(), Edits: p.edits, BeginsWithRepair: p.beginsWithRepair(),
		Inventory: p.inventory, APIServerVersion: p.version(apiServer).ActingAs(apiServer.EmulatedVersion()),
	}, nil
}

func (p *planner) addSteps() error {
	switch p.req.Kind {
	case model.KindUpgrade:
		p.upgrade()
	case model.KindRollback:
		p.rollback()
	case model.KindApply:
		p.apply()
		p.changeFiles()
	case model.KindEdit, model.KindRestart:
		if p.req.Kind == model.KindEdit && len(p.req.Files) > 0 {
			p.changeFiles()
			break
		}
		if len(p.req.Components) != 1 {
			return fmt.Errorf("%s takes one pod", p.req.Kind)
		}
		p.changeNamed(p.req.Components[0])
	case model.KindRestore:
		p.restore()
	case model.KindRenewCerts:
		p.renewCerts()
	case model.KindCommit:
		p.commit()
	case model.KindFinish:
		p.finish()
	case model.KindKubelet:
		p.restartKubelet()
	default:
		return fmt.Errorf("unknown kind of request %q", p.req.Kind)
	}
	return nil
}

func (p *planner) record() *model.Record {
	if p.resumed != nil {
		p.resumed.Keep, p.resumed.APIHooks = p.opts.Keep, cmp.Or(p.opts.APIHooks, p.resumed.APIHooks)
		if p.resumed.Restore != nil && !p.rollsBack {
			p.resumed.Command = p.opts.Command
		}
		return p.resumed
	}
	files := p.facts.Manifests
	r := &model.Record{
		Format: model.RecordFormat,
		Summary: model.Summary{
			Kind: p.req.Kind, Command: p.opts.Command, Who: p.opts.Who, Outcome: model.OutcomeUnfinished,
		},
		Request: p.req.Identity(), Fingerprint: p.fingerprint(), ManifestsDir: p.opts.ManifestsDir,
		Worked: p.working(), OnlyAPIServer: p.onlyAPIServer(), Keep: p.opts.Keep, Steps: p.steps,
	}
	r.APIHooks, r.AfterUpPending = p.apiHooks()
	if r.Reversible, r.Restore = p.req.Reversible, p.staged; r.Restore != nil {
		// Nothing of the present cluster outlasts the run, so only what any cluster can do is checked.
		r.Worked, r.Baseline.Abilities = nil, []cluster.Ability{cluster.ReadsSecrets}
		return r
	}
	for _, file := range files {
		changed := slices.ContainsFunc(p.steps, func(s *model.StepState) bool { return s.File == file.Name() })
		if p.facts.Health[file.Name()].Current && (changed || files.Role(file).IsControlPlane() || p.req.Kind == model.KindKubelet) {
			r.Watched = append(r.Watched, file.Name())
		}
	}
	return r
}

// apiHooks returns those of a new run. It takes over from a run that has left the node out of its load balancer.
func (p *planner) apiHooks() (hooks model.APIHooks, afterUpPending bool) {
	var leftOver model.APIHooks
	if n := len(p.facts.Records); n > 0 && p.facts.Records[n-1].AfterUpPending {
		leftOver, afterUpPending = p.facts.Records[n-1].APIHooks, true
	}
	if p.rolledBack != nil {
		leftOver = cmp.Or(leftOver, p.rolledBack.APIHooks)
	}
	return cmp.Or(p.opts.APIHooks, leftOver), afterUpPending
}

// checkFingerprint refuses a plan other than the approved one, unless that has been run and has left nothing to do.
func (p *planner) checkFingerprint(actual string) {
	want := p.opts.ExpectPlan
	carriedOut := !slices.ContainsFunc(p.steps, (*model.StepState).Pending) &&
		slices.ContainsFunc(p.facts.Records, func(r *model.Record) bool {
			return r.Fingerprint == want && r.Outcome == model.OutcomeDone
		})
	if want != "" && want != actual && !carriedOut {
		p.findings.Add(lint.Error, model.RulePlanDrifted, model.AboutKubestep,
			"the plan's fingerprint is %s, not %s", actual, want).
			Hint("a manifest, a pod or the command has changed since the plan was approved; review the plan again")
	}
}

// fingerprint leaves out kubeadm-config's step. That falls to whichever node is last, which must not void a plan that
// was approved before the first began. It leaves out a renewal and a stand-in by default, which an offline plan
// cannot know of.
func (p *planner) fingerprint() string {
	hash := sha256.New()
	for _, file := range p.facts.Manifests {
		_, _ = fmt.Fprintf(hash, "%q %q\n", file.Name(), file.Data)
	}
	for _, s := range p.steps {
		switch {
		case s.Action == model.ActionKubeadmConfig, s.Action == model.ActionRenewCerts && !p.asksForRenewal():
		case slices.Contains(p.forRenewal, s) && !p.asksForRenewal():
		case s.Action == model.ActionKubelet:
			_, _ = fmt.Fprintf(hash, "%s %s\n", s.Action, s.Kubelet.New.Checksum)
		case s.Action == model.ActionRenewCerts: // its To is a date, which moves with the day
			_, _ = fmt.Fprintf(hash, "%s\n", s.Action)
		default:
			_, _ = fmt.Fprintf(hash, "%s %q %q %q %q %t\n", s.Action, s.File, s.To, s.After.Data, s.Source,
				s.StandIn && !s.StandInOptional)
		}
		for _, file := range s.Files {
			if s.StartsPod() {
				_, _ = fmt.Fprintf(hash, "%q %q\n", file.Path, file.After)
			}
		}
	}
	return hex.EncodeToString(hash.Sum(nil))[:16]
}
