package upgrade

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// TestRandomSequences has an operator give random commands, each with up to two faults, to one node or to one of
// three. The node checks the promises after every effect. In the end no run may be left that cannot be closed.
func TestRandomSequences(t *testing.T) {
	count := 150
	if *long {
		count = 5000
	} else if testing.Short() {
		count = 4
	}
	for i := range count {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			simulate(t, func(n *simNode) {
				n.trace = []string{fmt.Sprintf("seed %d", *simSeed)}
				(&simOperator{simNode: n, Rand: rand.New(rand.NewPCG(*simSeed, uint64(i)))}).work()
			})
		})
	}
}

// A simOperator gives random commands.
type simOperator struct {
	*simNode
	*rand.Rand
	// began holds the command of each run, by its ID.
	began map[string]simCommand
	// lost holds what each manifest was when it was deleted by hand.
	lost map[manifest.Component]string
}

type simCommand struct {
	req  model.Request
	opts model.Options
}

func pick[T any](o *simOperator, choices ...T) T { return choices[o.IntN(len(choices))] }

func (o *simOperator) oneIn(n int) bool { return o.IntN(n) == 0 }

func (o *simOperator) work() {
	const commands = 6
	o.began, o.lost = map[string]simCommand{}, map[manifest.Component]string{}
	if o.oneIn(3) {
		o.addPeers(pick(o, "3.5.32", "3.6.12"))
	}
	if o.oneIn(5) {
		o.addCertificates(pick(o, 30*day, 300*day))
	}
	keep := pick(o, 1, 2, 10)
	for range commands {
		command, unfinished := o.unfinished()
		if !unfinished || o.oneIn(4) {
			command = o.newCommand(keep)
		}
		o.give(command, o.faults()...)
		if o.oneIn(2) {
			o.repairPeers()
		}
		o.pass(pick(o, 0, 3*time.Second, time.Minute))
		if o.t.Failed() {
			return
		}
	}
	o.repairPeers()
	o.closeHistory()
}

// closeHistory does what the hint of an unfinished run says: the same command, or else a rollback.
// Either may need a pod whose manifest was lost.
func (o *simOperator) closeHistory() {
	for attempt := range 4 {
		command, unfinished := o.unfinished()
		if !unfinished {
			return
		}
		if attempt%2 == 1 {
			command.req, command.opts.Skip = rollback, []lint.Rule{model.RuleDowngrade}
		}
		o.pass(time.Minute)
		o.give(command)
		for _, component := range manifest.Components() {
			if text := o.lost[component]; text != "" && o.text(component) == "" {
				o.give(simCommand{req: apply(text)})
			}
		}
	}
	if _, unfinished := o.unfinished(); unfinished {
		o.failf("neither the same command nor a rollback ends the unfinished run")
	}
}

func (o *simOperator) unfinished() (simCommand, bool) {
	if last := model.Unfinished(o.history()); last != nil {
		return o.began[last.ID], true
	}
	return simCommand{}, false
}

func (o *simOperator) give(command simCommand, faults ...fault) {
	o.command(command.req, command.opts, faults...)
	if o.process.powerCut {
		o.cutPower(o.oneIn(2))
	}
	if last := model.Unfinished(o.history()); last != nil && last.Request == command.req.Identity() {
		o.began[last.ID] = command
	}
}

func (o *simOperator) faults() []fault {
	faults := make([]fault, pick(o, 0, 1, 1, 2, 2))
	for i := range faults {
		faults[i] = fault{kind: pick(o, slices.Concat(processFaults, clusterFaults, []faultKind{apiServerExits})...), at: 1 + o.IntN(pick(o, 3, 60, 120))}
		if faults[i].kind == inventoryFails {
			faults[i].at = pick(o, 1, faults[i].at) // the first effect takes the lock, and the plan's inventory follows it
		} else if faults[i].kind != oneError && o.oneIn(3) {
			faults[i].at, faults[i].after = 0, time.Duration(1+o.IntN(400))*100*time.Millisecond
		}
	}
	return faults
}

func (o *simOperator) newCommand(keep int) simCommand {
	opts := model.Options{Keep: keep, Settle: pick(o, 0, 0, 20*time.Second), Timeout: time.Minute}
	if o.oneIn(6) {
		opts.BeforeStep, opts.AfterStep = leaveBalancer, joinBalancer
	}
	if o.oneIn(4) {
		opts.Skip = []lint.Rule{model.RuleDowngrade}
	}
	request := pick(o, o.patch, o.patch, o.minor, o.minor, o.etcdUpgrade, o.etcdUpgrade, o.rollback, o.rollback,
		o.restore, o.restore, o.restart, o.otherDataDirectory, o.lostManifest, o.emulatedVersion, o.repair, o.changeFile,
		o.reversible, func() model.Request { return commit })
	return simCommand{request(), opts}
}

func (o *simOperator) versionOf(component manifest.Component) manifest.Version {
	return readSimManifest([]byte(o.text(component))).version
}

func (o *simOperator) kubernetesComponent() manifest.Component {
	return pick(o, manifest.APIServer, manifest.ControllerManager, manifest.Scheduler)
}

// upgradeTo sometimes gives one component a bad image, or leaves the others out.
func (o *simOperator) upgradeTo(minor int) model.Request {
	target := fmt.Sprintf("1.%d.%d", minor, pick(o, 5, 6))
	req := to(target)
	if o.oneIn(2) {
		tag := fmt.Sprintf("v1.%d.%d", minor, pick(o, crashesAtOnce, crashesLater, neverServes, neverLeads, refusesKubelet))
		req = withImage(target, o.kubernetesComponent(), tag)
	} else if o.oneIn(3) {
		req.Components = []manifest.Component{o.kubernetesComponent()}
	}
	if o.oneIn(3) {
		req.Etcd = o.etcdUpgrade().Etcd
	}
	req.RenewByDefault, req.StandInByDefault = true, o.oneIn(3)
	req.RenewCerts = len(cluster.Certificates(o.root)) > 0 && o.oneIn(3)
	return req
}

func (o *simOperator) patch() model.Request {
	return o.upgradeTo(max(33, o.versionOf(manifest.APIServer).Minor))
}
func (o *simOperator) minor() model.Request { return o.upgradeTo(pick(o, 33, 34, 34, 34, 35)) }

func (o *simOperator) reversible() model.Request {
	return with(o.minor(), func(r *model.Request) { r.Reversible = true })
}

func (o *simOperator) etcdUpgrade() model.Request {
	return etcdTo(fmt.Sprintf("3.%d.%d", pick(o, 5, 6, 6), pick(o, 32, 32, 33, 33, crashesAtOnce, crashesLater, crashesUnderLoad)))
}

func (o *simOperator) rollback() model.Request {
	if records := o.history(); len(records) > 0 && o.oneIn(3) {
		return model.Request{Kind: model.KindRollback, Run: pick(o, records...).ID}
	}
	return rollback
}

func (o *simOperator) restore() model.Request {
	kept := slices.DeleteFunc(slices.Clone(o.snapshots), func(path string) bool { return o.dataAt(path) == nil })
	if data := ask(o.simNode, o.openedData); data != nil && (len(kept) == 0 || o.oneIn(4)) {
		path := filepath.Join(o.root, fmt.Sprint("on-demand-", o.Int()))
		o.do(func() { o.putData(path, simData{version: data.version, revision: data.revision}) })
		return restore(path)
	}
	return pick(o, restore, restoreWithManifests)(pick(o, append(kept, "missing.db")...))
}

func (o *simOperator) restart() model.Request { return restart(pick(o, manifest.Components()...)) }

// otherDataDirectory points etcd at an empty directory, or at a copy that it has since moved on from.
func (o *simOperator) otherDataDirectory() model.Request {
	text, dir := o.plainText(manifest.Etcd), fmt.Sprint(o.dataDir(), o.Int())
	if data := o.dataAt(databaseIn(o.dataDir())); data != nil && o.oneIn(2) {
		o.do(func() { o.putData(databaseIn(dir), *data) })
		o.pass(time.Second)
	}
	if _, unfinished := o.unfinished(); !unfinished && strings.Contains(text, o.dataDir()+`"`) && o.oneIn(4) {
		o.loseManifest(manifest.Etcd)
		o.lost[manifest.Etcd] = text
	}
	return apply(strings.Replace(text, o.dataDir()+`"`, dir+`"`, 1))
}

func (o *simOperator) lostManifest() model.Request {
	component := pick(o, manifest.Components()...)
	if _, unfinished := o.unfinished(); unfinished {
		return rollback
	}
	if o.text(component) != "" {
		o.lost[component] = o.loseManifest(component)
	}
	return apply(o.lost[component])
}

// repair breaks a pod by hand, or leaves it an interim label, and then upgrades.
func (o *simOperator) repair() model.Request {
	component := pick(o, manifest.Etcd, manifest.APIServer)
	file := readSimManifest([]byte(o.plainText(component))).file
	if _, unfinished := o.unfinished(); unfinished || file.Pod == nil {
		return rollback
	}
	edited, _ := model.WithInterimLabel(file, watch.InterimLabels()[0])
	if component == manifest.APIServer {
		crashing := file.Version()
		crashing.Patch = crashesAtOnce
		edited, _ = file.WithImage(file.Image().WithVersion(crashing))
	}
	o.do(func() { o.images[edited.Image()] = true })
	o.handEdit(component, edited.Data)
	o.pass(time.Minute)
	req := to(pick(o, "1.33.5", "1.34.5"))
	if component == manifest.Etcd {
		req.Etcd = file.Version()
	}
	return req
}

// changeFile changes the shared file, in place or by a command, often in a way that one of its pods fails on.
func (o *simOperator) changeFile() model.Request {
	component := pick(o, manifest.APIServer, manifest.ControllerManager)
	text := fmt.Sprint(pick(o, "good ", "stops "+string(component)+" "), o.Int())
	if _, unfinished := o.unfinished(); unfinished || o.oneIn(2) {
		return o.applyFile(text)
	}
	o.editInPlace(text)
	return restart(component)
}

func (o *simOperator) emulatedVersion() model.Request {
	text := o.plainText(manifest.APIServer)
	if file := readSimManifest([]byte(text)).file; !file.EmulatedVersion().IsZero() {
		file, _ = file.WithoutEmulation()
		return apply(string(file.Data))
	}
	flag := fmt.Sprintf("--emulated-version=1.%d, --etcd-servers", o.versionOf(manifest.APIServer).Minor-1)
	return apply(strings.Replace(text, "--etcd-servers", flag, 1))
}
