package planner

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// A planner holds one plan while it is being made.
type planner struct {
	facts *Facts
	req   model.Request
	opts  model.Options
	// inventory is a copy of that in the facts, with this node as its manifests have it.
	inventory *cluster.Inventory

	// manifests is the directory after the steps so far.
	manifests model.Manifests
	steps     []*model.StepState
	// newFiles are the contents that the run gives other files on the node, by path.
	newFiles map[string][]byte
	// newObjects are the add-ons' objects after the steps so far, by API path.
	newObjects map[string][]byte
	// inputs remembers the files that each manifest, by its content, names on the node as it is now.
	inputs map[string][]lint.Input
	edits  map[*model.StepState]Edit
	// forRenewal are the restarts that the plan has only because it renews certificates.
	forRenewal []*model.StepState
	findings   model.Findings
	route      []Hop
	etcdRoute  EtcdRoute
	resumed    *model.Record
	rollsBack  bool
	staged     *model.StagedRestore
	// rolledBack is the run that a rollback reverses.
	rolledBack *model.Record
	// supersedes is an unfinished run of another command.
	supersedes *model.Record
}

func newPlanner(facts *Facts, req model.Request, opts model.Options) *planner {
	p := &planner{facts: facts, req: req, opts: opts, manifests: facts.Manifests,
		newFiles: map[string][]byte{}, newObjects: map[string][]byte{}, inputs: map[string][]lint.Input{}}
	if facts.Inventory != nil {
		p.inventory = new(*facts.Inventory)
		p.inventory.Instances = slices.Clone(p.inventory.Instances)
		p.inventory.Override(p.localMembers()...)
	}
	return p
}

// change adds the step that takes a file from what it is by then to after.
func (p *planner) change(after manifest.File) *model.StepState {
	before, exists := p.manifests.Named(after.Name())
	if !exists {
		before = model.Parse(after.Path, nil)
	}
	component := cmp.Or(p.manifests.With(after).Role(after), p.manifests.Role(before), manifest.Component(after.Name()))
	step := &model.StepState{
		Step: model.Step{
			Component: component, Result: model.Planned, Action: model.ActionSwap,
			From: string(before.Image()), To: string(after.Image()),
			File: after.Name(), Before: before, After: after,
		},
		Pod: cmp.Or(after.PodID(), before.PodID()), Version: after.Version(),
		WasUp: p.facts.Health[after.Name()].Up || p.restarts(after.Name()),
	}
	labelled := slices.Contains(p.facts.Interim, step.File) && !p.restarts(step.File)
	runsAsOnDisk := p.opts.Offline || after.Data == nil || p.facts.Health[step.File].Current || p.restarts(step.File)
	switch {
	case model.SameContent(before, after) && !labelled && runsAsOnDisk:
		step.Action, step.Result = model.ActionNone, model.Unchanged
	case after.Data == nil:
		step.Action = model.ActionRemove
	case model.SameContent(before, after):
		step.Action = model.ActionRestart
		why := cmp.Or(p.facts.Health[step.File].Why, "an interrupted run left the label kubestep/interim in its manifest")
		step.Notes = []string{"the manifest needs no change, but the pod is restarted because " + why}
	case after.Pod != nil && !labelled && reflect.DeepEqual(before.Pod, after.Pod):
		step.Action = model.ActionWrite
	}
	p.steps, p.manifests = append(p.steps, step), p.manifests.With(after)
	return step
}

// addStep adds a step that changes no manifest.
func (p *planner) addStep(action model.Action, from, to string) *model.StepState {
	step := &model.StepState{Step: model.Step{
		Component: manifest.Component(action), From: from, To: to, Result: model.Planned, Action: action,
	}}
	p.steps = append(p.steps, step)
	return step
}

// restart makes sure that a step restarts a pod, whether or not it is healthy, and returns that step.
func (p *planner) restart(file manifest.File) *model.StepState {
	i := slices.IndexFunc(p.steps, func(s *model.StepState) bool { return s.File == file.Name() && s.StartsPod() })
	if i < 0 {
		i = slices.IndexFunc(p.steps, func(s *model.StepState) bool { return s.File == file.Name() })
	}
	if i < 0 {
		i = len(p.steps)
		p.change(file)
	}
	switch step := p.steps[i]; step.Action {
	case model.ActionNone:
		step.Action, step.Result = model.ActionRestart, model.Planned
	case model.ActionWrite:
		step.Action = model.ActionSwap
	}
	return p.steps[i]
}

// inOrder returns the manifests after the steps so far: the control plane's in the order of an upgrade, then the rest.
func (p *planner) inOrder() []manifest.File {
	rank := func(file manifest.File) uint {
		return uint(slices.Index(manifest.Components(), p.manifests.Role(file)))
	}
	return slices.SortedStableFunc(slices.Values(p.manifests), func(a, b manifest.File) int {
		return cmp.Compare(rank(a), rank(b))
	})
}

// restarts reports whether a step so far starts a file's pod afresh.
func (p *planner) restarts(name string) bool {
	return slices.ContainsFunc(p.steps, func(s *model.StepState) bool { return s.File == name && s.StartsPod() })
}

// clearInterim restarts pods whose manifests still carry the label of a run that will not be resumed.
func (p *planner) clearInterim() {
	for _, name := range p.facts.Interim {
		if file, ok := p.manifests.Named(name); ok && !p.restarts(name) {
			p.change(file)
		}
	}
}

// find returns a component's manifest, or adds a finding that says why not.
func (p *planner) find(component manifest.Component, severity lint.Severity) (manifest.File, bool) {
	file, err := manifest.Find(p.manifests, component)
	if _, missing := errors.AsType[manifest.NotFoundError](err); missing {
		p.findings.Add(severity, model.RuleComponentMissing, component, "%v in %s", err, p.opts.ManifestsDir).
			Hint("%s", cmp.Or(p.facts.KnownGood[string(component)+".yaml"].ApplyHint(),
				"check the name and --manifests-dir; `kubestep lint` shows files that cannot be parsed"))
	} else if err != nil {
		p.findings.Add(lint.Error, model.RuleComponentMissing, component, "%v", err).
			Hint("name the main one %s, or change it with `kubestep edit POD`", component)
	}
	return file, err == nil
}

// unstarted returns the steps that the run would begin.
func (p *planner) unstarted() []*model.StepState {
	if p.undoing() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.steps), func(s *model.StepState) bool {
		return s.Result != model.Planned || s.Begun()
	})
}

// undoing reports whether the plan resumes a run only to undo steps.
func (p *planner) undoing() bool { return p.rollsBack || p.resumed != nil && p.resumed.UndoCause != "" }

// localMembers returns this node's components, each at the version that it really has.
func (p *planner) localMembers() []skew.Member {
	members := slices.Clone(p.facts.Members)
	for i, m := range members {
		file, _ := p.facts.Manifests.Component(m.Component)
		members[i].Version = p.version(file)
	}
	return members
}

// version returns the release that a component is at. A tag that never ran, such
// as a typo, says nothing; the node's other components then do.
func (p *planner) version(file manifest.File) manifest.Version {
	if !p.facts.Health[file.Name()].NeverRan || !file.Component().IsKubernetes() {
		return file.Version()
	}
	for _, component := range manifest.Components() {
		other, ok := p.facts.Manifests.Component(component)
		if ok && component.IsKubernetes() && !p.facts.Health[other.Name()].NeverRan {
			return other.Version()
		}
	}
	return file.Version()
}

// onlyAPIServer reports whether no other API server can take this one's clients.
func (p *planner) onlyAPIServer() bool {
	if p.inventory != nil {
		return len(p.inventory.Of(manifest.APIServer)) <= 1
	}
	apiServer, _ := p.facts.Manifests.Component(manifest.APIServer)
	onlyStackedMember := !p.facts.ExternalEtcd && len(p.facts.Etcd.Members) == 1 && p.facts.Etcd.Source == etcd.FromMembers
	return onlyStackedMember || !p.facts.Health[apiServer.Name()].Up
}
