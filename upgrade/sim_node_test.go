package upgrade

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/node/rehearsal/isolation"
	"kubestep/upgrade/model"
	"kubestep/upgrade/store"
)

// A simNode is one simulated node and its cluster. It lives in a synctest bubble, so its minutes take milliseconds.
type simNode struct {
	t                            *testing.T
	root, manifestsDir, stateDir string
	disk                         *simDisk
	kubelet                      *simKubelet

	mu     sync.Mutex
	images map[manifest.Image]bool
	config kubeadm.Config
	peers  []*simPeer
	// mark is the run that the cluster's lock names.
	mark                                string
	steered, serviceHeld, outOfBalancer bool
	// otherNode is the error of a cluster lock that is not free, and noQuorum takes the API away.
	otherNode error
	noQuorum  bool
	// rehearse, if set, says which program fails a rehearsal, or why none can be made.
	rehearse func(isolation.Spec) (failure *isolation.Failure, err string)
	// notInRegistry are the images that cannot be pulled, and kubeletDown says why the kubelet does not run.
	notInRegistry []manifest.Image
	kubeletDown   string
	// baselineErr is what reading the baseline fails with.
	baselineErr error
	// oldestRequest is what the API server says of its requests in flight.
	oldestRequest time.Duration
	// large says that the API server holds many objects.
	large bool
	// noSpace is etcd's alarm of that name.
	noSpace bool
	// etcdUnreadable says that kubestep cannot list etcd's members.
	etcdUnreadable bool

	process *simProcess
	promises
	// stop is what each run gets as its channel of that name.
	stop chan struct{}
	// onEvent lets a test act at some point of a run.
	onEvent func(model.Event)
	// freedLeases has an entry for each lease that was freed, which says whether a pod of that component ran then.
	freedLeases []freedLease
	trace       []string
}

type freedLease struct {
	component manifest.Component
	podRan    bool
}

func (n *simNode) onLeaseFreed(component manifest.Component) {
	runs := slices.ContainsFunc(n.kubelet.pods, func(p *simPod) bool { return p.component == component && p.running() != nil })
	n.freedLeases = append(n.freedLeases, freedLease{component, runs})
}

// A simProcess is one kubestep command.
type simProcess struct {
	opts    model.Options
	plan    *Plan
	effects []string
	faults  []fault
	started time.Time
	dead    bool
	// powerCut says that it died of one, which the test must then carry out.
	powerCut bool
	kill     context.CancelFunc

	diskFull, failInventory bool
	holdsLock               bool
	checkedCluster          bool
	tookSnapshot            bool
	// step is the one that began last, and undoing says whether that was its undo.
	step    model.Step
	undoing bool
}

func version(text string) manifest.Version {
	v, err := manifest.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return v
}

// simManifestText is as short as lint allows, because the simulation parses it thousands of times.
func simManifestText(root string, component manifest.Component, tag string) []byte {
	mount := "\n    volumeMounts: [{name: k, mountPath: /k}]\n  volumes: [{name: k, hostPath: {path: \"" + root + "\"}}]"
	rest := map[manifest.Component]string{
		manifest.Etcd: `--name=cp1, --data-dir=/data, "--initial-advertise-peer-urls=http://127.0.0.1:2380", "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379"]
    volumeMounts: [{name: d, mountPath: /data}]
  volumes: [{name: d, hostPath: {path: "` + root + `/etcd"}}]`,
		manifest.APIServer:         `--etcd-servers=127.0.0.1, --service-account-issuer=x, --service-account-key-file=/k/a, --service-account-signing-key-file=/k/b, --tls-cert-file=/k/pki/apiserver.crt, --tls-private-key-file=/k/b]` + mount,
		manifest.ControllerManager: "--master=localhost, --root-ca-file=/k/a, --kubeconfig=/k/controller-manager.conf]" + mount,
		manifest.Scheduler:         "--master=localhost, --kubeconfig=/k/scheduler.conf]" + mount,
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

const (
	simMode   = 0o640
	startTags = "3.5.32-0 v1.33.4 v1.33.4 v1.33.4"
)

func newSimNode(t *testing.T) *simNode {
	n := &simNode{t: t, root: t.TempDir(), images: map[manifest.Image]bool{}, process: &simProcess{}}
	n.planned, n.provedMinor = map[string]bool{}, version("1.33.0")
	n.manifestsDir, n.stateDir = filepath.Join(n.root, "manifests"), filepath.Join(n.root, "state")
	n.disk = &simDisk{n: n, root: newDirInode()}
	n.kubelet = &simKubelet{n: n, now: time.Now(), started: time.Now().Add(-time.Hour), requeued: map[string]time.Time{}}
	n.config = kubeadm.Config{KubernetesVersion: "v1.33.4", ImageRepository: "k8s.io"}
	n.config.Etcd.Local.ImageTag = strings.Fields(startTags)[0]
	n.putData(databaseIn(n.dataDir()), simData{version: version("3.5.0"), revision: 100, hasWrites: true})
	for i, tag := range strings.Fields(startTags) {
		component := manifest.Components()[i]
		n.handEdit(component, simManifestText(n.root, component, tag))
		n.images[manifest.Image(fmt.Sprintf("k8s.io/%s:%s", component, tag))] = true
	}
	n.disk.put(n.sharedFile(), []byte("good"), simMode)
	n.pass(5 * time.Second)
	return n
}

// addPeers makes it a cluster of three control-plane nodes.
func (n *simNode) addPeers(etcdVersion string) {
	n.do(func() {
		n.peers = []*simPeer{{name: "cp2", etcdVersion: version(etcdVersion)}, {name: "cp3", etcdVersion: version(etcdVersion)}}
	})
}

func (n *simNode) path(component manifest.Component) string {
	return filepath.Join(n.manifestsDir, string(component)+".yaml")
}

func (n *simNode) text(component manifest.Component) string {
	return ask(n, func() string { return string(n.disk.read(n.path(component))) })
}

// do changes the node as it is now, as an operator or another program would.
func (n *simNode) do(change func()) { ask(n, func() bool { change(); return true }) }

func (n *simNode) handEdit(component manifest.Component, data []byte) {
	n.do(func() {
		n.planned[string(data)] = true
		n.disk.put(n.path(component), data, simMode)
	})
}

func (n *simNode) pass(d time.Duration) {
	time.Sleep(d)
	n.do(func() {})
}

func (n *simNode) must(err error) {
	if err != nil {
		n.failf("%v", err)
	}
}

func (n *simNode) failf(format string, args ...any) {
	n.t.Helper()
	if !n.t.Failed() {
		n.t.Errorf("%s\n\n%s", fmt.Sprintf(format, args...), strings.Join(n.trace, "\n"))
	}
}

func (n *simNode) tracef(format string, args ...any) {
	n.trace = append(n.trace, n.kubelet.now.Format("04:05.0 ")+fmt.Sprintf(format, args...))
}

func (n *simNode) isDead() bool { return ask(n, func() bool { return n.process.dead }) }

var errDead = errors.New("the process is dead")

// effect is the one way in which a run changes anything. Faults are injected here, and the promises checked.
func (n *simNode) effect(what string, do func() error) error {
	return ask(n, func() error {
		if n.process.dead {
			return errDead
		}
		n.process.effects = append(n.process.effects, what)
		if err := n.injectBefore(what); err != nil {
			return err
		}
		defer n.injectAfter(what)
		if !strings.Contains(what, "/manifests") {
			return do()
		}
		before := n.manifestsOnDisk()
		err := do()
		n.tracef("    %s", what)
		n.checkManifestChange(before, n.manifestsOnDisk())
		n.checkManifests()
		return err
	})
}

// A result is what one command came to. The record is empty if it was refused, or died while planning.
type result struct {
	*model.Record
	plan *Plan
}

// command runs one process.
func (n *simNode) command(req model.Request, opts model.Options, faults ...fault) result {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	opts.ManifestsDir, opts.StateDir, opts.OnEvent = n.manifestsDir, n.stateDir, n.checkEvent
	process := &simProcess{opts: opts, faults: faults, kill: kill, started: time.Now()}
	n.do(func() {
		n.process = process
		n.tracef("=== %s to %s, reversible: %t, etcd %s, %v %v, keep %d, faults %v",
			req.Kind, req.To, req.Reversible, req.Etcd, req.Components, req.Images, opts.Keep, faults)
	})
	session := newSession(opts, n.deps())
	r := result{Record: &model.Record{}}
	r.plan, _ = session.Plan(ctx, req)
	if r.plan != nil && ctx.Err() == nil {
		n.do(func() { n.notePlan(r.plan) })
		if record, err := session.Run(ctx, r.plan, n.stop); err == nil {
			r.Record = record
		}
	}
	session.Close(ctx)
	n.do(func() {
		n.tracef("=== %s: %s", r.Outcome, r.Error)
		process.faults = nil
		n.checkRun(r)
	})
	return r
}

func (n *simNode) run(req model.Request) result { return n.command(req, model.Options{}) }

func (n *simNode) history() []*model.Record {
	records, err := store.Store{StateDir: n.stateDir}.Load()
	n.must(err)
	return records
}

func (n *simNode) cutPower(keepNames bool) {
	n.do(func() {
		n.tracef("*** the power is cut")
		n.disk.cutPower(keepNames)
		n.kubelet.reboot()
		n.steered = false
		n.checkManifests()
	})
}

// tags returns the tags on disk, in the order of manifest.Components.
func (n *simNode) tags() string {
	var tags []string
	for _, component := range manifest.Components() {
		tags = append(tags, readSimManifest([]byte(n.text(component))).file.Image().Tag())
	}
	return strings.Join(tags, " ")
}
