package upgrade

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
	"kubestep/watch"
)

// simKubelet behaves as the real one was seen to in the lab: it requeues a pod whose
// predecessor has not gone, lets an API server linger, and stops nothing before its first sync.
type simKubelet struct {
	n       *simNode
	now     time.Time
	started time.Time
	synced  bool
	// claimsSync says that the journal shows a sync which did not get as far as listing pods.
	claimsSync bool

	pods     []*simPod
	requeued map[string]time.Time // by UID
	// requeues counts how often a pod other than an interim one was requeued.
	requeues int
	events   []watch.Event
	serial   int
	// lastAPI is when this node's API server last served.
	lastAPI time.Time
}

type simPod struct {
	simManifest
	containers []*watch.Container
	// stopping is when the kubelet began to stop it, and stopped when its sandbox did.
	stopping, stopped, restartAt time.Time
	// orphan says that the kubelet has restarted since, and knows nothing of it.
	orphan bool
	// data is what etcd's running container has open.
	data *simData
	// loaded are the files that its running container has read, by path.
	loaded map[string][]byte
}

type simManifest struct {
	file      manifest.File
	component manifest.Component
	uid       string
	version   manifest.Version
	inputs    []lint.Input
}

var simManifests sync.Map

func readSimManifest(data []byte) simManifest {
	if known, ok := simManifests.Load(string(data)); ok {
		return known.(simManifest)
	}
	m := simManifest{file: manifest.Parse("", data)}
	encoded, _ := json.Marshal(m.file.Pod)
	m.component, m.uid = m.file.Component(), fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	m.version, m.inputs = m.file.Version(), lint.Inputs(m.file, nil)
	simManifests.Store(string(data), m)
	return m
}

func (p *simPod) running() *watch.Container {
	if n := len(p.containers); n > 0 && p.containers[n-1].Running {
		return p.containers[n-1]
	}
	return nil
}

func (p *simPod) exit(code int) {
	if c := p.running(); c != nil {
		c.Running, c.Exited, c.ExitCode = false, true, code
	}
}

func (k *simKubelet) wanted() []simManifest {
	var all []simManifest
	dir := k.n.disk.lookup(k.n.manifestsDir)
	for _, name := range slices.Sorted(maps.Keys(dir.names)) {
		if data := k.n.disk.read(filepath.Join(k.n.manifestsDir, name)); data != nil && !strings.HasPrefix(name, ".") {
			if m := readSimManifest(data); m.file.Pod != nil {
				all = append(all, m)
			}
		}
	}
	return all
}

// catchUp brings the node to the present.
func (k *simKubelet) catchUp() {
	const tick = 100 * time.Millisecond
	var wanted []simManifest
	for ; !k.now.Add(tick).After(time.Now()); k.now = k.now.Add(tick) {
		if wanted == nil {
			wanted = k.wanted()
			maps.DeleteFunc(k.requeued, func(uid string, _ time.Time) bool {
				return !slices.ContainsFunc(wanted, func(m simManifest) bool { return m.uid == uid })
			})
		}
		if k.serves(manifest.APIServer) {
			k.lastAPI = k.now
		}
		k.synced = k.synced || k.n.apiErr() == nil
		k.n.injectDueFaults()
		k.n.runEtcd()
		for _, p := range k.pods {
			if slices.ContainsFunc(wanted, func(m simManifest) bool { return m.uid == p.uid }) && p.stopping.IsZero() {
				p.orphan = false
				k.keepRunning(p)
			} else if k.synced {
				k.stop(p)
			}
		}
		k.pods = slices.DeleteFunc(k.pods, func(p *simPod) bool { return !p.stopped.IsZero() && k.now.Sub(p.stopped) >= 400*time.Millisecond })
		for _, m := range wanted {
			k.admit(m)
		}
	}
}

func (k *simKubelet) admit(m simManifest) {
	blocked := false
	for _, p := range k.pods {
		if p.uid == m.uid {
			return
		}
		blocked = blocked || p.file.Pod.Name == m.file.Pod.Name && !p.orphan
	}
	switch {
	case k.now.Before(k.requeued[m.uid]):
	case blocked:
		k.requeued[m.uid] = k.now.Add(12 * time.Second)
		if _, label := model.WithoutInterimLabel(m.file); label == "" {
			k.requeues++
		}
	default:
		k.pods = append(k.pods, &simPod{simManifest: m, restartAt: k.now.Add(300 * time.Millisecond)})
		k.events = append(k.events, watch.Event{At: k.now, Cause: watch.PodStarting, Pod: m.file.PodID(), UID: m.uid})
	}
}

func (k *simKubelet) stop(p *simPod) {
	if p.stopping.IsZero() {
		p.stopping = k.now
	}
	linger := 200 * time.Millisecond
	if p.file.Pod.Name == string(manifest.APIServer) {
		linger = 30 * time.Second
	}
	if k.now.Sub(p.stopping) >= linger {
		p.exit(0)
	}
	if p.running() == nil && p.stopped.IsZero() {
		p.stopped = k.now
	}
}

func (k *simKubelet) keepRunning(p *simPod) {
	c := p.running()
	switch {
	case c == nil && !k.now.Before(p.restartAt):
		k.serial++
		image := string(p.file.Image())
		p.containers = append(p.containers[max(0, len(p.containers)-1):], &watch.Container{
			ID: fmt.Sprint("c", k.serial), Name: p.file.Container().Name, Running: true, Started: k.now, Image: image, ImageID: "id:" + image,
			Args: p.file.Container().Command,
		})
		p.loaded = map[string][]byte{}
		for _, input := range p.inputs {
			p.loaded[input.OnNode] = k.n.disk.nodeFile(input.OnNode).Data
		}
		if p.component == manifest.Etcd {
			p.data = k.n.openData(p.file)
		}
	case c != nil && k.crashes(p, k.now.Sub(c.Started)):
		if p.exit(1); p.component == manifest.Etcd {
			k.n.lastEtcdCrash = k.now
		}
		if p.restartAt = k.now.Add(time.Second); len(p.containers) > 1 {
			p.restartAt = k.now.Add(10 * time.Second)
			k.events = append(k.events, watch.Event{At: k.now, Cause: watch.CrashLoop, Pod: p.file.PodID(), UID: p.uid, Text: "CrashLoopBackOff"})
		}
	}
}

// These patch numbers stand for images that are bad in some way.
const (
	crashesAtOnce = 91
	crashesLater  = 92
	neverServes   = 93
	neverLeads    = 94
	// crashesUnderLoad is for etcd, which then fails only once an API server runs.
	crashesUnderLoad = 95
	// These are for the API server. One that lacks a key to the Secrets never becomes ready.
	refusesKubelet = 96
	lacksKey       = 97
)

func (k *simKubelet) crashes(p *simPod, age time.Duration) bool {
	started := p.running().Started
	other := func(is func(*simPod) bool) bool {
		return slices.ContainsFunc(k.pods, func(o *simPod) bool { return o != p && o.running() != nil && is(o) })
	}
	switch patch := p.version.Patch; {
	case patch == crashesAtOnce, patch == crashesLater && age > 5*time.Second:
		return true
	case strings.Contains(string(p.loaded[k.n.sharedFile()]), "stops "+string(p.component)):
		return true
	case other(func(o *simPod) bool { return o.file.Pod.Name == p.file.Pod.Name && o.running().Started.Before(started) }):
		return true // its port is taken
	case p.component == manifest.Etcd:
		loaded := other(func(o *simPod) bool { return o.component == manifest.APIServer })
		return p.version.MinorsAfter(p.data.version) < 0 || patch == crashesUnderLoad && loaded
	}
	// A leader that cannot renew its lease exits.
	return p.component != manifest.APIServer && started.Before(k.lastAPI) && k.now.Sub(k.lastAPI) > 10*time.Second && !k.n.steered
}

// up reports whether a pod has started and would serve, given what it depends on.
func (k *simKubelet) up(p *simPod) bool {
	c := p.running()
	return c != nil && p.stopping.IsZero() && k.now.Sub(c.Started) >= 700*time.Millisecond && p.version.Patch != neverServes && p.version.Patch != lacksKey
}

func (k *simKubelet) healthy(p *simPod) bool {
	needsEtcd := p.component == manifest.APIServer || p.component == manifest.Etcd
	return k.up(p) && (!needsEtcd || k.n.localMember() != nil && k.n.hasQuorum())
}

// signature changes whenever the real node would announce a change: not when a port opens.
func (k *simKubelet) signature() (s [4]int) {
	s[0], s[1] = k.serial, len(k.pods)
	for _, p := range k.pods {
		if p.running() != nil {
			s[2]++
		}
		if !p.stopped.IsZero() {
			s[3]++
		}
	}
	return s
}

// serving returns the healthy pod of a name, or nil.
func (k *simKubelet) serving(name manifest.Component) *simPod {
	for _, p := range k.pods {
		if p.file.Pod.Name == string(name) && k.healthy(p) {
			return p
		}
	}
	return nil
}

func (k *simKubelet) serves(name manifest.Component) bool { return k.serving(name) != nil }

func (k *simKubelet) restart() {
	k.claimsSync = false
	k.started, k.synced, k.requeued = k.now, false, map[string]time.Time{}
	for _, p := range k.pods {
		p.orphan = true
	}
}

func (k *simKubelet) reboot() {
	k.pods = slices.DeleteFunc(k.pods, func(p *simPod) bool { return !p.stopping.IsZero() })
	for _, p := range k.pods {
		p.exit(255)
	}
	k.restart()
}

func (k *simKubelet) observe(probed []manifest.File) watch.Observation {
	o := watch.Observation{At: time.Now(), Events: k.events}
	k.events = nil
	for _, p := range k.pods {
		pod := watch.Pod{ID: p.file.PodID(), UID: p.uid, Live: p.stopped.IsZero(), Terminating: !p.stopped.IsZero()}
		if p.orphan && p.running() == nil {
			pod.Live = false
		}
		for _, label := range watch.InterimLabels() {
			if p.file.Pod.Labels[label] != "" {
				pod.Interim = label
			}
		}
		for _, c := range p.containers {
			seen := *c
			if seen.Probed = c.Running && slices.ContainsFunc(probed, func(f manifest.File) bool { return f.PodID() == pod.ID }); seen.Probed && !k.healthy(p) {
				seen.ProbeErr = "connection refused"
			}
			pod.Containers = append(pod.Containers, seen)
		}
		o.Pods = append(o.Pods, pod)
	}
	return o
}
