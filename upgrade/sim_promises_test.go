package upgrade

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/node/standin"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
)

// promises is what the simulation remembers in order to hold every run to docs/architecture.md.
// The promises about etcd's data are checked where it is opened, served and deleted.
type promises struct {
	// planned holds every content that a plan has shown for a manifest.
	planned map[string]bool
	// brokenByHand says that the test has put a manifest in place that breaks the promises itself.
	brokenByHand bool
	// removedByHand says that the test has deleted a manifest, which a run may then add.
	removedByHand bool
	// acknowledged is the revision of the latest write that a client saw succeed.
	acknowledged int64
	// provedMinor is the release at which the API server was last called done.
	provedMinor manifest.Version
	// snapshots are all that were taken, and wayBack those from before the latest minor.
	snapshots, wayBack []string
	// ownVersions are the contents that the operator has written into the shared file by hand.
	ownVersions []string

	lastFault, lastEtcdCrash time.Time
	// mayDowngrade are the runs that began to change a manifest with consent to go back a minor.
	mayDowngrade []string
}

func (n *simNode) notePlan(plan *Plan) {
	n.process.plan = plan
	for _, step := range plan.Steps {
		n.planned[string(step.Before.Data)], n.planned[string(step.After.Data)] = true, true
	}
	if plan.Refused() {
		n.tracef("refused: %+v", plan.Findings)
	}
}

func (m simManifest) actsAs() manifest.Version { return m.version.ActingAs(m.file.EmulatedVersion()) }

// manifestsOnDisk returns the control plane's manifests as the kubelet sees them.
func (n *simNode) manifestsOnDisk() map[manifest.Component]simManifest {
	all := map[manifest.Component]simManifest{}
	for _, component := range manifest.Components() {
		if data := n.disk.read(n.path(component)); data != nil {
			all[component] = readSimManifest(data)
		}
	}
	return all
}

// checkManifests holds of the manifests directory at every instant.
func (n *simNode) checkManifests() {
	if n.brokenByHand {
		return
	}
	for name, file := range n.disk.lookup(n.manifestsDir).names {
		if strings.HasPrefix(name, ".") || name == model.StandInFile && file.link != "" {
			continue
		}
		m := readSimManifest(file.data)
		if !n.planned[string(file.data)] {
			plain, _ := model.WithoutInterimLabel(m.file)
			n.planned[string(file.data)] = n.planned[string(plain.Data)]
		}
		// A manifest that a run has added is for root alone.
		switch {
		case !n.planned[string(file.data)] || file.mode != simMode && (file.mode != 0o600 || !n.removedByHand):
			n.failf("the kubelet can see %s, with mode %o, which no plan showed:\n%s", name, file.mode, file.data)
		case !n.images[m.file.Image()]:
			n.failf("%s names an image that is not on the node", name)
		}
	}
	all := n.manifestsOnDisk()
	for component, m := range all {
		apiServer, ok := all[manifest.APIServer]
		tooNew, tooOld := m.version.MinorsAfter(apiServer.version) > 0, m.version.MinorsAfter(apiServer.actsAs()) < -1
		if ok && component.IsKubernetes() && !m.version.IsZero() && (tooNew || tooOld) {
			n.failf("%s is at %s beside an API server at %s", component, m.version, apiServer.version)
		}
	}
}

// checkManifestChange holds of each single change that a run makes to the manifests directory.
func (n *simNode) checkManifestChange(before, after map[manifest.Component]simManifest) {
	process := n.process
	run := process.plan.planned.Record.ID
	if slices.Contains(process.opts.Skip, model.RuleDowngrade) {
		n.mayDowngrade = append(n.mayDowngrade, run)
	}
	for component, old := range before {
		now, exists := after[component]
		if exists && now.uid == old.uid {
			continue
		}
		for _, p := range n.kubelet.pods {
			if p.uid == old.uid {
				n.checkMayStop(p)
			}
		}
		hidden := n.disk.lookup(filepath.Join(n.manifestsDir, model.HiddenName(string(component)+".yaml"))) != nil
		minors := now.version.MinorsAfter(old.version)
		switch {
		case !exists && !hidden && !slices.Contains(process.opts.Skip, "component-removal"):
			n.failf("the manifest of %s was deleted without consent", component)
		case !exists:
		case component == manifest.APIServer && now.actsAs().MinorsAfter(old.actsAs()) < 0 && now.actsAs().MinorsAfter(n.provedMinor) < 0 && !slices.Contains(n.mayDowngrade, run):
			n.failf("the API server went back from %s, where it was proved, without consent", n.provedMinor.Series())
		case component == manifest.APIServer && minors < 0 && now.actsAs().MinorsAfter(old.actsAs()) == 0 && !n.hasQuorum():
			// A repair takes back a reversible upgrade, which loses nothing, and etcd can give no snapshot.
		case component == manifest.APIServer && minors != 0 && !process.undoing && !process.tookSnapshot:
			n.failf("the API server crossed a minor with no snapshot from this command")
		case component != manifest.Etcd:
		case n.dataOf(now.file) == nil:
			n.failf("etcd's manifest names a directory with no data")
		case now.version.MinorsAfter(n.dataOf(now.file).version) < 0:
			n.failf("an etcd that refuses the data was put in place")
		case now.version != old.version && !process.undoing && !process.tookSnapshot && slices.Contains(process.step.Notes, "an etcd snapshot is taken first"):
			n.failf("etcd changed with no snapshot from this command, though the plan promised one")
		}
	}
}

// checkMayStop is called as a run does something that stops a pod.
func (n *simNode) checkMayStop(p *simPod) {
	if p == n.localMember() && len(n.peers) > 0 && n.hasQuorum() && !n.isQuorum(n.peersUp()) {
		n.failf("etcd's member was stopped while the quorum needed it")
	}
	if p == n.localMember() && !n.steered && n.kubelet.serves(standin.Name) {
		n.failf("etcd's member was stopped while the stand-in of an earlier step was connected to it")
	}
}

// checkEvent holds each step to what the plan said, and to its proof.
func (n *simNode) checkEvent(e model.Event) {
	n.do(func() {
		n.tracef("%s %s %s%s", e.Kind, e.Step.Component, e.Step.Result, e.Text)
		switch {
		case n.process.dead:
		case e.Kind == model.StepBegan:
			n.process.step, n.process.undoing = e.Step, false
			n.checkStepBegan(e.Step)
		case e.Kind == model.UndoBegan:
			n.process.step, n.process.undoing = e.Step, true
		case e.Kind == model.StepEnded:
			n.checkStepEnded(e.Step)
		}
	})
	if n.onEvent != nil {
		n.onEvent(e)
	}
}

func (n *simNode) checkStepBegan(step model.Step) {
	process := n.process
	same := func(planned model.Step) bool {
		return planned.Result == model.Planned && planned.Action == step.Action && planned.To == step.To && model.SameContent(planned.After, step.After)
	}
	if !slices.ContainsFunc(process.plan.Steps, same) {
		n.failf("the plan did not show this step of %s", step.Component)
	}
	replaced := string(n.disk.read(n.path(step.Component))) == string(step.After.Data)
	stopsAPIServer := step.Component == manifest.APIServer && !replaced && step.Action != model.ActionStart
	if stopsAPIServer && n.kubelet.serves(manifest.APIServer) && n.peersUp() < len(n.peers) {
		n.failf("a step began that stops a serving API server, while another node's is down")
	}
	states := process.plan.planned.Record.Steps
	state := states[slices.IndexFunc(states, (*model.StepState).Pending)]
	// The lock may be lost just after the run has seen that it is held. The run looks again before it changes anything.
	justMarked := len(process.effects) > 0 && process.effects[len(process.effects)-1] == "mark the lock"
	if !state.IsRepair() && (!process.holdsLock && !justMarked || !process.checkedCluster) {
		n.failf("a step that is no repair began with the lock held: %t, and the cluster checked: %t", process.holdsLock, process.checkedCluster)
	}
}

func (n *simNode) checkStepEnded(step model.Step) {
	// A fault or a crash of etcd in the last second may have come after the proof, while a stand-in was being removed.
	want := map[model.Result][]byte{model.Done: step.After.Data, model.RolledBack: step.Before.Data}[step.Result]
	if want != nil && step.Action != model.ActionWrite && n.kubelet.now.Sub(n.lastFault) > time.Second &&
		(step.Component == manifest.Etcd || n.kubelet.now.Sub(n.lastEtcdCrash) > time.Second) {
		p := n.kubelet.serving(step.Component)
		if p == nil || p.uid != readSimManifest(want).uid || time.Since(p.running().Started) < staticpod.StableTime {
			n.failf("%s was called %s without proof", step.Component, step.Result)
		}
	}
	storesData := step.Component == manifest.APIServer || step.Component == manifest.Etcd
	if step.Result == model.Done && step.Action == model.ActionStart && step.Component == manifest.APIServer {
		n.provedMinor = readSimManifest(step.After.Data).actsAs()
	}
	if step.Result != model.Done || !storesData || step.Action != model.ActionSwap {
		return
	}
	if step.Component == manifest.APIServer {
		n.provedMinor = readSimManifest(step.After.Data).actsAs()
	}
	if step.Before.Pod != nil && step.After.Version().MinorsAfter(step.Before.Version()) > 0 && len(n.snapshots) > 0 {
		n.wayBack = append(n.wayBack, n.snapshots[len(n.snapshots)-1])
	}
}

// checkRun holds once a command has ended, in whatever way.
func (n *simNode) checkRun(r result) {
	n.checkOwnVersionKept()
	records := n.history()
	needed := map[string]bool{}
	for _, record := range slices.Backward(records) {
		for _, step := range record.Steps {
			needed[step.Source] = true
			upgradedMinor := step.Action == model.ActionSwap && step.Minors() > 0 && step.InterruptsAPI()
			switch {
			case step.ImageMinors() > 0 && step.InterruptsAPI() && step.Result == model.RolledBack,
				upgradedMinor && step.Result == model.RolledBack:
				n.wayBack = slices.DeleteFunc(n.wayBack, func(path string) bool { return filepath.Dir(path) == record.Dir })
			case upgradedMinor && record.Outcome == model.OutcomeDone:
				n.wayBack = slices.DeleteFunc(n.wayBack, func(path string) bool { return runNumber(path) < runNumber(record.Dir+"/") })
			}
		}
	}
	for _, path := range n.snapshots {
		if (needed[path] || slices.Contains(n.wayBack, path)) && n.dataAt(path) == nil {
			n.failf("%s was pruned, though a kept run restores it or it is the way back from a minor", path)
		}
	}

	if r.Outcome != model.OutcomeDone || n.process.dead {
		return
	}
	n.checkNothingIsBroken(r)
	final := map[string]model.Step{}
	for i, step := range r.Steps {
		if planned := r.plan.Steps[i]; planned.Result == model.Planned && step.Result != model.Done {
			n.failf("the run is done, but its step of %s is %s", step.Component, step.Result)
		}
		if step.File != "" && step.Result != model.Skipped {
			final[step.File] = r.plan.Steps[i]
		}
		if step.Action == model.ActionRenewCerts || len(step.Files) > 0 {
			n.checkFilesLoaded(r.Steps[i])
		}
	}
	for name, step := range final {
		if string(n.disk.read(filepath.Join(n.manifestsDir, name))) != string(step.After.Data) {
			n.failf("the run is done, but %s is not as the plan showed", name)
		}
	}
}

// checkNothingIsBroken holds of a run that is done and has started a pod, unless a fault came at its very end.
func (n *simNode) checkNothingIsBroken(r result) {
	if !r.HasStep((*model.StepState).StartsPod) || n.kubelet.now.Sub(n.lastFault) < 3*time.Second {
		return
	}
	for component := range n.manifestsOnDisk() {
		if p := n.kubelet.serving(component); p == nil {
			n.failf("the run is done, but %s is down", component)
		} else if component == manifest.APIServer && p.version.Patch == refusesKubelet && len(r.Baseline.Abilities) > 0 && !slices.Contains(n.process.opts.Skip, "edit-rejects-clients") {
			n.failf("the run is done, but the API server refuses the kubelet")
		}
	}
}

// runNumber returns the ID of the run whose directory holds a path.
func runNumber(path string) int {
	number, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
	return number
}

// wantServing checks that each pod runs what is on disk, interim or not.
func (n *simNode) wantServing() {
	n.t.Helper()
	for _, component := range manifest.Components() {
		uid := readSimManifest([]byte(n.text(component))).uid
		if p := ask(n, func() *simPod { return n.kubelet.serving(component) }); p == nil || p.uid != uid {
			n.failf("%s does not run what is on disk", component)
		}
	}
}

// wantAtRest checks that the node is healthy at some tags, and that no run has left anything behind.
func (n *simNode) wantAtRest(tags string) {
	n.t.Helper()
	if got := n.tags(); got != tags {
		n.failf("the tags are %s, want %s", got, tags)
	}
	n.wantServing()
	for _, component := range manifest.Components() {
		if strings.Contains(n.text(component), "kubestep/") {
			n.failf("%s still has an interim label", component)
		}
	}
	names := slices.Collect(maps.Keys(n.disk.lookup(n.manifestsDir).names))
	switch {
	case model.Unfinished(n.history()) != nil:
		n.failf("the history is not closed")
	case n.mark != "":
		n.failf("the cluster's lock is still marked")
	case n.steered || n.serviceHeld || n.kubelet.serves(standin.Name) || slices.Contains(names, model.StandInFile):
		n.failf("something of the stand-in is left")
	case n.outOfBalancer:
		n.failf("--before-step ran, and --after-step did not")
	}
}
