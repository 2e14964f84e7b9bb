package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// A planner turns facts and a request into tasks and findings. It has no effects.
type planner struct {
	*facts
	req  Request
	opts Options

	// state is the directory after the tasks so far.
	state   directory
	tasks   []*task
	route   []Hop
	resumed *record
	abort   bool
}

func (p *planner) plan() error {
	if !p.resume() {
		switch p.req.Kind {
		case KindUpgrade:
			p.upgrade()
		case KindRollback:
			p.rollback()
		case KindApply:
			p.apply()
		case KindEdit, KindRestart:
			if len(p.req.Components) != 1 {
				return fmt.Errorf("%s takes one pod", p.req.Kind)
			}
			p.changeNamed(p.req.Components[0])
		case KindRestore:
			p.restore()
		case KindFinish:
			p.finish()
		default:
			return fmt.Errorf("unknown kind of request %q", p.req.Kind)
		}
		p.clearInterim()
		p.chooseStandIn()
	}
	p.checkManifests()
	p.checkSkew()
	p.checkEtcd()
	p.checkNode()
	p.describe()
	return nil
}

// change adds the task that takes a file from what it is by then to after.
func (p *planner) change(after manifest.File) *task {
	before, _ := p.state.named(after.Name())
	t := &task{
		Step: Step{
			Component: cmp.Or(p.state.with(after).role(after), p.state.role(before), manifest.Component(after.Name())),
			From:      string(before.Image()), To: string(after.Image()), Result: Planned, Action: ActionSwap,
			File: after.Name(), Before: before.Data, After: after.Data,
		},
		Pod: cmp.Or(after.PodID(), before.PodID()), Version: after.Version(),
		WasUp: p.health[after.Name()].up || p.restarts(after.Name()),
	}
	marked := slices.Contains(p.interim, t.File) && !p.restarts(t.File)
	switch {
	case sameContent(t.Before, t.After) && !marked && (p.opts.Offline || t.After == nil || p.health[t.File].current || p.restarts(t.File)):
		t.Action, t.Result = ActionNone, Unchanged
	case t.After == nil:
		t.Action = ActionRemove
	case sameContent(t.Before, t.After):
		t.Action = ActionRestart
		t.Notes = []string{"the manifest is as wanted, but " + cmp.Or(p.health[t.File].why, "an interrupted run left its label in it")}
	case after.Pod != nil && !marked && reflect.DeepEqual(before.Pod, after.Pod):
		t.Action = ActionWrite
	}
	p.tasks, p.state = append(p.tasks, t), p.state.with(after)
	return t
}

// restart adds a task that restarts a pod whether or not it is well.
func (p *planner) restart(file manifest.File) *task {
	t := p.change(file)
	if t.Action == ActionNone {
		t.Action, t.Result = ActionRestart, Planned
	}
	return t
}

// restarts reports whether a task so far starts a file's pod afresh.
func (p *planner) restarts(name string) bool {
	return slices.ContainsFunc(p.tasks, func(t *task) bool { return t.File == name && t.restartsPod() })
}

// clearInterim restarts pods whose manifests still carry the label of a run that will not be resumed.
func (p *planner) clearInterim() {
	for _, name := range p.interim {
		if file, ok := p.state.named(name); ok && !p.restarts(name) {
			p.change(file)
		}
	}
}

// find returns a component's manifest, or adds a finding that says why not.
func (p *planner) find(component manifest.Component, severity lint.Severity) (manifest.File, bool) {
	file, err := manifest.Find(p.state, component)
	if _, missing := errors.AsType[manifest.NotFoundError](err); missing {
		p.findings.add(severity, ruleComponentMissing, component, "%v in %s", err, p.opts.ManifestsDir).
			hint("check the name and --manifests-dir; `kubestep lint` shows files that do not decode")
	} else if err != nil {
		p.findings.add(lint.Error, ruleComponentMissing, component, "%v", err).hint("name the main one %s, or change it with `kubestep edit POD`", component)
	}
	return file, err == nil
}

// ahead returns the tasks that have yet to begin.
func (p *planner) ahead() []*task {
	return slices.DeleteFunc(slices.Clone(p.tasks), func(t *task) bool { return p.abort || t.Result != Planned || t.Phase != notBegun })
}

// version returns the release that a component is at. A tag that never ran, such
// as a typo, says nothing; the node's other components then do.
func (p *planner) version(file manifest.File) manifest.Version {
	if !p.health[file.Name()].neverRan || !file.Component().IsKubernetes() {
		return file.Version()
	}
	for _, component := range manifest.Components() {
		if other, ok := p.files.component(component); ok && component.IsKubernetes() && !p.health[other.Name()].neverRan {
			return other.Version()
		}
	}
	return file.Version()
}

// alone reports whether no other API server can take this one's clients.
func (p *planner) alone() bool {
	if p.inventory != nil {
		return len(p.inventory.Of(manifest.APIServer)) <= 1
	}
	apiServer, _ := p.files.component(manifest.APIServer)
	return !p.health[apiServer.Name()].up
}
