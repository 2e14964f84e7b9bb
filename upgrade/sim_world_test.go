package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/node/standin"
)

// A world is one simulated node. It lives in a synctest bubble, so its minutes take milliseconds.
type world struct {
	t                            *testing.T
	root, manifestsDir, stateDir string
	disk                         *simDisk
	kubelet                      *simKubelet

	mu                            sync.Mutex
	images                        map[manifest.Image]bool
	config                        kubeadm.Config
	mark                          string
	steered, serviceHeld, drained bool
	snapshots                     int
	// planned holds every content that a plan has shown for a manifest.
	planned map[string]bool
	// restoring allows etcd's manifest to be away.
	restoring bool
	// lenient is for a node that is broken to begin with.
	lenient bool
	// otherNode returns the error of a cluster lock that is not free, and noQuorum takes the API away.
	otherNode error
	noQuorum  bool

	// effects lists what the present process has done, and fault what happens to it.
	effects []string
	fault   fault
	dead    bool
	kill    context.CancelFunc
	// onEvent lets a test act at some point of a run.
	onEvent func(Event)
	trace   []string
}

// A fault strikes at one effect, counted from 1.
type fault struct {
	kind faultKind
	at   int
}

type faultKind string

const (
	sigkill  faultKind = "SIGKILL"
	powerCut faultKind = "power cut"
	oneError faultKind = "error"
	diskFull faultKind = "full disk"
	// kubeletRestart leaves kubestep running.
	kubeletRestart faultKind = "kubelet restart"
)

func version(text string) manifest.Version {
	v, err := manifest.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return v
}

// simManifest is as short as lint allows, because the simulation parses it thousands of times.
func simManifestText(root string, component manifest.Component, tag string) []byte {
	rest := map[manifest.Component]string{
		manifest.Etcd: `--name=cp1, --data-dir=/data, "--initial-advertise-peer-urls=http://127.0.0.1:2380", "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379"]
    volumeMounts: [{name: d, mountPath: /data}]
  volumes: [{name: d, hostPath: {path: ` + root + `/etcd}}]`,
		manifest.APIServer: `--etcd-servers=127.0.0.1, --service-account-issuer=x, --service-account-key-file=/k/a, --service-account-signing-key-file=/k/b]
    volumeMounts: [{name: k, mountPath: /k}]
  volumes: [{name: k, hostPath: {path: /k}}]`,
		manifest.ControllerManager: "--master=localhost]", manifest.Scheduler: "--master=localhost]",
	}[component]
	return fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: %[1]s, namespace: kube-system}
spec:
  hostNetwork: true
  containers:
  - name: %[1]s
    image: k8s.io/%[1]s:%[2]s
    command: [%[1]s, %[3]s
`, component, tag, rest)
}

const simMode = 0o640

func newWorld(t *testing.T) *world {
	w := &world{t: t, root: t.TempDir(), images: map[manifest.Image]bool{}, planned: map[string]bool{}}
	w.manifestsDir, w.stateDir = filepath.Join(w.root, "manifests"), filepath.Join(w.root, "state")
	w.disk = &simDisk{w: w, root: newDirInode()}
	w.kubelet = &simKubelet{w: w, now: time.Now(), started: time.Now().Add(-time.Hour), requeued: map[string]time.Time{}}
	w.config = kubeadm.Config{KubernetesVersion: "v1.33.4", ImageRepository: "k8s.io"}
	w.disk.put(w.etcdVersionFile(), []byte("3.5.0"), 0o600)
	for _, component := range manifest.Components() {
		tag := "v1.33.4"
		if component == manifest.Etcd {
			tag = "3.5.32-0"
		}
		w.handEdit(component, simManifestText(w.root, component, tag))
		w.images[manifest.Image(fmt.Sprintf("k8s.io/%s:%s", component, tag))] = true
	}
	w.pass(5 * time.Second)
	return w
}

func (w *world) path(component manifest.Component) string {
	return filepath.Join(w.manifestsDir, string(component)+".yaml")
}

func (w *world) text(component manifest.Component) string {
	return ask(w, func() string { return string(w.disk.read(w.path(component))) })
}

func (w *world) handEdit(component manifest.Component, data []byte) {
	ask(w, func() bool {
		w.planned[string(data)] = true
		w.disk.put(w.path(component), data, simMode)
		return true
	})
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	ask(w, func() bool { return true })
}

func (w *world) must(err error) {
	if err != nil {
		w.broken("%v", err)
	}
}

func (w *world) broken(format string, args ...any) {
	w.t.Helper()
	if !w.t.Failed() {
		w.t.Errorf("%s\n\n%s", fmt.Sprintf(format, args...), strings.Join(w.trace, "\n"))
	}
}

func (w *world) isDead() bool { return ask(w, func() bool { return w.dead }) }

// effect is the gate through which a run changes anything.
func (w *world) effect(what string, do func() error) error {
	return ask(w, func() error {
		if w.dead {
			return errors.New("the process is dead")
		}
		w.effects = append(w.effects, what)
		n, f := len(w.effects), w.fault
		switch {
		case n == f.at && (f.kind == sigkill || f.kind == powerCut):
			w.trace = append(w.trace, fmt.Sprintf("*** %s before %s", f.kind, what))
			w.dead = true
			w.kill()
			return errors.New("the process is dead")
		case n == f.at && f.kind == kubeletRestart:
			w.trace = append(w.trace, fmt.Sprintf("*** %s before %s", f.kind, what))
			w.kubelet.restart()
		case n == f.at && f.kind == oneError, n >= f.at && f.kind == diskFull && (strings.HasPrefix(what, "create") || what == "snapshot"):
			w.trace = append(w.trace, fmt.Sprintf("*** %s at %s", f.kind, what))
			return syscall.ENOSPC
		}
		before := w.disk.read(w.path(manifest.Etcd))
		err := do()
		if strings.Contains(what, "/manifests") {
			w.trace = append(w.trace, "    "+what)
			w.checkPromises()
			if now := w.disk.read(w.path(manifest.Etcd)); now != nil && !slices.Equal(before, now) && readSimManifest(now).version.MinorsAfter(w.etcdData()) < 0 {
				w.broken("an etcd that refuses the data was put in place")
			}
		}
		return err
	})
}

// checkPromises holds of the manifests directory at every instant.
func (w *world) checkPromises() {
	if w.lenient {
		return
	}
	versions := map[manifest.Component]manifest.Version{}
	for name, node := range w.disk.lookup(w.manifestsDir).names {
		if strings.HasPrefix(name, ".") || name == standInLink && node.link != "" {
			continue
		}
		m := readSimManifest(node.data)
		if !w.planned[string(node.data)] {
			plain, _ := withoutInterim(m.file)
			w.planned[string(node.data)] = w.planned[string(plain.Data)]
		}
		switch {
		case !w.planned[string(node.data)] || node.mode != simMode:
			w.broken("the kubelet can see %s, with mode %o, which no plan showed:\n%s", name, node.mode, node.data)
		case !w.images[m.file.Image()]:
			w.broken("%s names an image that is not on the node", name)
		}
		versions[m.component] = m.version
	}
	for _, component := range manifest.Components() {
		if _, ok := versions[component]; !ok && (component != manifest.Etcd || !w.restoring) {
			w.broken("%s has no manifest", component)
		}
		if lead := versions[component].MinorsAfter(versions[manifest.APIServer]); component.IsKubernetes() && (lead > 0 || lead < -1) {
			w.broken("%s is at %s beside an API server at %s", component, versions[component], versions[manifest.APIServer])
		}
	}
}

// checkEvent holds a step that is called done, or undone, to promise 4.
func (w *world) checkEvent(e Event) {
	ask(w, func() bool {
		w.trace = append(w.trace, fmt.Sprintf("%s %s %s %s%s", time.Now().Format("04:05.0"), e.Kind, e.Step.Component, e.Step.Result, e.Text))
		want := map[Result][]byte{Done: e.Step.After, RolledBack: e.Step.Before}[e.Step.Result]
		if e.Kind == StepEnded && want != nil && e.Step.Action != ActionWrite && !w.dead {
			if p := w.kubelet.serving(e.Step.Component); p == nil || p.uid != readSimManifest(want).uid || time.Since(p.running().Started) < holdTime {
				w.broken("%s was called %s without proof", e.Step.Component, e.Step.Result)
			}
		}
		return true
	})
	if w.onEvent != nil {
		w.onEvent(e)
	}
}

// A command is one process. Its run is empty if it was refused or died while planning.
func (w *world) command(req Request, opts Options, f fault, stop <-chan struct{}) (*Plan, Run) {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	ask(w, func() bool {
		w.effects, w.fault, w.dead, w.kill = nil, f, false, kill
		w.trace = append(w.trace, "=== "+string(req.Kind))
		return true
	})
	opts.ManifestsDir, opts.StateDir, opts.Progress = w.manifestsDir, w.stateDir, w.checkEvent
	session := newSession(opts, w.outside())
	defer session.Close(ctx)
	plan, err := session.Plan(ctx, req)
	if err != nil {
		return nil, Run{}
	}
	for _, step := range plan.Steps {
		w.planned[string(step.Before)], w.planned[string(step.After)] = true, true
	}
	if plan.Refused() || opts.DryRun {
		w.trace = append(w.trace, fmt.Sprintf("findings: %+v", plan.Findings))
		return plan, Run{}
	}
	run, err := session.Run(ctx, plan, stop)
	w.trace = append(w.trace, fmt.Sprintf("%s: %s %v", run.Outcome, run.Error, err))
	return plan, run
}

func (w *world) run(req Request) Run {
	_, run := w.command(req, Options{}, fault{}, nil)
	return run
}

func (w *world) cutPower(keepNames bool) {
	ask(w, func() bool {
		w.disk.cutPower(keepNames)
		w.kubelet.reboot()
		w.checkPromises()
		return true
	})
}

// tags returns the tags on disk, in the order of manifest.Components.
func (w *world) tags() string {
	var tags []string
	for _, component := range manifest.Components() {
		tags = append(tags, readSimManifest([]byte(w.text(component))).file.Image().Tag())
	}
	return strings.Join(tags, " ")
}

// wantServing checks that each pod runs what is on disk, interim or not.
func (w *world) wantServing() {
	for _, component := range manifest.Components() {
		uid := readSimManifest([]byte(w.text(component))).uid
		if p := ask(w, func() *simPod { return w.kubelet.serving(component) }); p == nil || p.uid != uid {
			w.broken("%s does not run what is on disk", component)
		}
	}
}

// wantAtRest checks that the node is healthy at some tags, and that no run has left anything behind.
func (w *world) wantAtRest(tags string) {
	w.t.Helper()
	if got := w.tags(); got != tags {
		w.broken("the tags are %s, want %s", got, tags)
	}
	w.wantServing()
	for _, component := range manifest.Components() {
		if strings.Contains(w.text(component), "kubestep") {
			w.broken("%s still has an interim label", component)
		}
	}
	runs, err := History(w.stateDir)
	names := slices.Collect(maps.Keys(w.disk.lookup(w.manifestsDir).names))
	switch {
	case err != nil || slices.ContainsFunc(runs, Run.Unfinished):
		w.broken("the history is not closed: %v", err)
	case w.mark != "":
		w.broken("the cluster's lock is still marked")
	case w.steered || w.serviceHeld || w.kubelet.serves(standin.Name) || slices.Contains(names, standInLink):
		w.broken("something of the stand-in is left")
	case w.drained:
		w.broken("--before-step ran, and --after-step did not")
	}
}
