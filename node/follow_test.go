package node

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"kubestep/node/cri"
	"kubestep/node/kubelet"
	"kubestep/watch"
)

const (
	burstable = "cgroup/memory/kubepods/burstable"
	podSlice  = "cgroup/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice"
)

// testNode is a node whose directories are in a temporary one.
type testNode struct {
	*Node
	t    *testing.T
	root string
}

func newTestNode(t *testing.T, dirs ...string) testNode {
	root := t.TempDir()
	config := kubelet.Config{NodeName: "cp1", RootDir: root + "/kubelet", PodLogsDir: root + "/logs"}
	n := testNode{newNode(config, nil), t, root}
	n.cgroupRoot = root + "/cgroup"
	t.Cleanup(func() { n.stop() })
	for _, dir := range append(dirs, "manifests", "logs", "kubelet/pods") {
		n.mkdir(dir)
	}
	return n
}

func (n testNode) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n testNode) mkdir(path string)  { n.check(os.MkdirAll(filepath.Join(n.root, path), 0o700)) }
func (n testNode) remove(path string) { n.check(os.Remove(filepath.Join(n.root, path))) }

// write makes one write to a file that exists, which causes one event.
func (n testNode) write(path string) {
	file, err := os.OpenFile(filepath.Join(n.root, path), os.O_WRONLY, 0)
	n.check(err)
	_, err = file.WriteString("x")
	n.check(err)
	n.check(file.Close())
}

// follow calls Follow with a shell script in place of journalctl.
func (n testNode) follow(journalctl string) (journalErr, inotifyErr error) {
	n.check(os.WriteFile(n.root+"/journalctl", []byte("#!/bin/sh\n"+journalctl), 0o700))
	n.t.Setenv("PATH", n.root+":"+os.Getenv("PATH"))
	return n.Follow(n.root + "/manifests/")
}

const quietJournal = `echo '{"__CURSOR": "1", "MESSAGE": "nothing that matters"}'`

// requireWake fails unless a notification, and not a time limit, ends Wait.
func (n testNode) requireWake() {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	n.lastChange = time.Time{}
	n.Wait(ctx, time.Hour)
	if n.lastChange.IsZero() {
		n.t.Fatal("nothing woke Wait")
	}
}

// waited returns how long Wait takes on the fake clock of a synctest bubble.
func (n testNode) waited(limit time.Duration) time.Duration {
	start := time.Now()
	n.Wait(n.t.Context(), limit)
	return time.Since(start)
}

func TestChangesWakeWait(t *testing.T) {
	mkdir, remove, write := testNode.mkdir, testNode.remove, testNode.write
	for name, test := range map[string]struct {
		change func(testNode, string)
		path   string
	}{
		"a manifest is edited":             {write, "manifests/etcd.yaml"},
		"a manifest is removed":            {remove, "manifests/etcd.yaml"},
		"a sandbox gets its log directory": {mkdir, "logs/kube-system_etcd-cp1_new"},
		"a pod's directory is removed":     {remove, "kubelet/pods/old"},
		"a pod's cgroup is removed":        {remove, burstable + "/podempty"},
		"a container starts":               {mkdir, burstable + "/podold/second"},
		"a container exits":                {remove, burstable + "/podold/first"},
		"a container exits under systemd":  {remove, podSlice + "/first.scope"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTestNode(t, "kubelet/pods/old", burstable+"/podempty", burstable+"/podold/first", podSlice+"/first.scope")
			n.check(os.WriteFile(n.root+"/manifests/etcd.yaml", nil, 0o600))
			journalErr, inotifyErr := n.follow(quietJournal)
			if journalErr != nil || inotifyErr != nil || !n.following.Load() {
				t.Fatalf("Wait polls: %v, %v", journalErr, inotifyErr)
			}
			test.change(n, test.path)
			n.requireWake()
		})
	}
}

func TestContainersOfANewPodWakeWait(t *testing.T) {
	n := newTestNode(t, burstable)
	_, err := n.follow(quietJournal)
	n.check(err)
	n.mkdir(burstable + "/podnew")
	n.requireWake()
	n.mkdir(burstable + "/podnew/first")
	n.requireWake()
}

func TestKubeletEventsWakeWait(t *testing.T) {
	n := newTestNode(t, burstable)
	err, _ := n.follow(`echo '{"__CURSOR": "1", "MESSAGE": "Pod admission denied"}'`)
	n.check(err)
	n.requireWake()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.events) == 0 || n.events[0].Cause != watch.Rejected {
		t.Errorf("got the events %v", n.events)
	}
}

func TestAMissingSourceMakesWaitPoll(t *testing.T) {
	for name, test := range map[string]struct{ journalctl, missing string }{
		"the journal":           {"exit 1", "unused"},
		"the pod log directory": {quietJournal, "logs"},
		"the cgroups":           {quietJournal, "cgroup/kubepods"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTestNode(t, "cgroup/kubepods", "unused")
			n.remove(test.missing)
			if _, _ = n.follow(test.journalctl); n.following.Load() {
				t.Error("Wait does not poll")
			}
		})
	}
}

func TestWaitPollsWhileTheRuntimeIsDown(t *testing.T) {
	n := newTestNode(t)
	var err error
	n.runtime, err = cri.Dial("unix://"+n.root+"/none", "unix://"+n.root+"/none")
	n.check(err)
	defer n.Close()
	n.following.Store(true)
	if o := n.Observe(t.Context()); o.Err == "" {
		t.Fatal("the runtime answers")
	}
	synctest.Test(t, func(t *testing.T) {
		n.t, n.changed = t, nil // the fake clock stands still while a channel from outside the bubble is awaited
		if got := n.waited(time.Second); got != pollInterval {
			t.Errorf("waited %s", got)
		}
	})
}

func TestWaitLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestNode(t)
		expect := func(when string, want time.Duration) {
			t.Helper()
			if got := n.waited(time.Second); got != want {
				t.Errorf("%s: waited %s, want %s", when, got, want)
			}
		}
		expect("with nothing followed", pollInterval)
		n.following.Store(true)
		expect("on a quiet node", time.Second)
		n.notify()
		expect("after a change that nobody waited for", 0)
		expect("just after a change", recheckInterval)
		time.Sleep(time.Second - recheckInterval)
		expect("1 s after a change", 250*time.Millisecond)
		time.Sleep(3 * time.Second)
		expect("long after a change", time.Second)
	})
}

func TestTheEndOfATeardownWakesWait(t *testing.T) {
	for name, test := range map[string]struct {
		removed []string
		want    time.Duration
	}{
		"the pod's worker removes the cgroup": {[]string{burstable + "/podu"}, teardownSlack},
		"housekeeping removes both":           {[]string{burstable + "/podu", "kubelet/pods/u"}, relistTime - time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newTestNode(t, burstable+"/podu", "kubelet/pods/u")
				n.following.Store(true)
				if n.lingering("u", true) || !n.lingering("u", false) {
					t.Fatal("a pod must linger once it has stopped, and not before")
				}
				time.Sleep(time.Second)
				for _, path := range test.removed {
					n.remove(path)
				}
				var total time.Duration
				for n.lingering("u", false) {
					n.lastChange = time.Time{} // so that only a timer ends the wait
					total += n.waited(time.Hour)
				}
				if total != test.want {
					t.Errorf("the pod lingered for %s, want %s", total, test.want)
				}
			})
		})
	}
}
