package planner

import (
	"fmt"
	"slices"

	"kubestep/manifest"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

const snapshotNote = "an etcd snapshot is taken first"

// describe tells the operator of every state that a step passes through.
func (p *planner) describe() {
	if p.resumed != nil {
		return
	}
	hooks, _ := p.apiHooks()
	standInRuns := false
	for _, step := range p.unstarted() {
		note := func(format string, args ...any) { step.Notes = append(step.Notes, fmt.Sprintf(format, args...)) }
		if step.Stage != "" {
			continue
		}
		if step.TakeSnapshot && !slices.Contains(step.Notes, snapshotNote) {
			note(snapshotNote)
		}
		if step.Action == model.ActionWrite {
			note("the pod is not affected, and is not waited for")
		}
		if !step.StartsPod() {
			continue
		}
		for _, change := range step.Files {
			describeFile(change, note)
		}
		if step.DisarmsAlarm {
			note("once it is back, etcd's NOSPACE alarm is disarmed")
		}
		if step.InterruptsAPI() && hooks.BeforeDown != "" {
			note("--before-api-down runs first, and --after-api-up at the end of the run")
			hooks = model.APIHooks{}
		}
		switch {
		case !step.StandIn:
		case standInRuns:
			note("the stand-in keeps serving")
		case step.Component == manifest.Etcd:
			note("a second API server (%s, a link into /run) is started on this node; "+
				"it uses the other etcd members, and takes new connections until the real one is back", model.StandInFile)
		default:
			note("the new API server is first started and checked as a second pod (%s, a link into /run), "+
				"which takes new connections while the real one is replaced", model.StandInFile)
		}
		standInRuns = step.StandIn && step.Component == manifest.Etcd
		label := watch.InterimLabels()[0]
		if step.PausesClients() {
			note("the controller manager and the scheduler are stopped, and their leases freed; " +
				"they start again once the API server is back, or in their own steps if those come next")
		}
		if step.Component == manifest.Etcd && len(p.facts.Etcd.Members) > 1 {
			note("if this member is etcd's leader, it first hands that over")
		}
		if apiServer, ok := p.facts.Manifests.Component(manifest.APIServer); ok && step.Component == manifest.Etcd {
			note("the API server is stopped first, by giving its manifest the label %s until etcd is back; %s",
				label, p.describeShutdown(step, apiServer))
		}
		exists := step.Before.Data != nil
		_, labelled := model.InterimBase(step.Before, step.After)
		switch {
		case step.Action == model.ActionRestore:
			note("%s is moved aside, to %s, while the data is replaced; if the run is interrupted then, "+
				"etcd stays down until the same command is run again", step.File, model.HiddenName(step.File))
			note("the present data is kept inside etcd's data directory")
			note("once etcd is healthy on the restored data, the restore is not undone")
		case !exists && step.Component.IsControlPlane():
			note("if the pod fails, its manifest is not deleted")
		case exists && labelled:
			note("until the old pod has stopped, its manifest carries the label %s", label)
		}
		if step.Component == manifest.APIServer && exists {
			note("%s", p.describeShutdown(step, step.Before))
		}
		if step.StartDelay > 0 {
			note("the cluster is large, so its clients get %s to reconnect before the new pod starts", step.StartDelay)
		}
		if step.KeepsLease {
			note("if it was the leader, its lease is kept for the new pod for up to %s, "+
				"so that it does not go to a node that has yet to be changed", model.LeaseKeptFor)
		} else if step.Component == manifest.ControllerManager && exists {
			note("if it was the leader, its lease is freed once it has stopped")
		}
		if step.Component == manifest.APIServer {
			p.describeMinor(step, note)
		}
	}
}

func (p *planner) describeMinor(step *model.StepState, note func(string, ...any)) {
	if step.Minors() != 0 {
		note("once it is healthy, it stays at %s even if it or a later step fails", step.ActsAs().Series())
	}
	switch {
	case step.ImageMinors() <= 0:
	case step.Minors() == 0:
		note("it behaves as %s until `kubestep commit`; until then `kubestep rollback` loses nothing", step.ActsAs().Series())
	case p.req.Kind == model.KindUpgrade && cannotEmulate(step.Before, step.Before.Version(), step.Version) == nil:
		note("with --reversible, it would behave as %s until you commit, and could be rolled back safely", step.Before.Version().Series())
	}
}

func describeFile(change model.FileChange, note func(string, ...any)) {
	hidden := ""
	if !change.Shown() {
		hidden = " (its content is not shown, since it may hold secrets)"
	}
	switch {
	case change.InPlace:
		note("%s has changed since the pod last worked%s; if the pod fails, the earlier version is put back, "+
			"and yours is kept beside it", change.Path, hidden)
	case change.Found != "":
		note("%s is replaced%s, and the version that is there now is kept beside it", change.Path, hidden)
	default:
		note("%s is written once the old pod has stopped%s", change.Path, hidden)
	}
}

func (p *planner) describeShutdown(step *model.StepState, apiServer manifest.File) string {
	timeout, killEarly := model.ShutdownTimeout(apiServer, p.opts.ShutdownTimeout)
	if !killEarly {
		return fmt.Sprintf("the old API server gets its full %s to shut down", timeout)
	}
	text := fmt.Sprintf("the old API server is killed %s into its shutdown", timeout)
	if p.onlyAPIServer() && !step.StandIn && model.HasIdleShutdown(apiServer, p.opts.ShutdownTimeout) {
		text += fmt.Sprintf(", or after %s if it reports no slow request beforehand", model.IdleShutdownTimeout)
	}
	return text
}
