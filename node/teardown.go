package node

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// relistTime covers the kubelet's period of 1 s for listing containers, and the listing itself.
	relistTime = 1300 * time.Millisecond
	// teardownSlack covers what the kubelet does after it has removed the one cgroup that is checked here.
	teardownSlack = 40 * time.Millisecond
)

// A teardown is what has been seen of one pod's termination.
type teardown struct {
	live, hasCgroup bool
	// stopped and cgroupRemoved are when live and hasCgroup were last seen to become false.
	stopped, cgroupRemoved time.Time
}

// lingering reports whether the kubelet is still working on a pod that is not live, and so will not start
// a successor. Where only time will change the answer, it sets a timer that wakes Wait.
//
// The pod's worker waits for the next listing of containers, and then removes the pod's cgroup as its last
// step. But the housekeeping that runs every 2 s may remove the cgroup first. It removes the pod's directory
// too, and the worker then ends within one listing, with no sign of it.
// Where the cgroups cannot be found, only the directory is checked.
func (n *Node) lingering(uid string, live bool) bool {
	now, t := time.Now(), n.teardowns[uid]
	hasCgroup := slices.ContainsFunc(n.podCgroups(uid), exists)
	if t.live && !live {
		t.stopped = now
	}
	if t.hasCgroup && !hasCgroup {
		t.cgroupRemoved = now
	}
	t.live, t.hasCgroup = live, hasCgroup
	n.teardowns[uid] = t

	switch {
	case live:
		return false
	case hasCgroup, n.wakeAfter(teardownSlack - now.Sub(t.cgroupRemoved)):
		return true
	case exists(filepath.Join(n.podsDir(), uid)):
		return len(n.cgroupParents()) == 0
	}
	return n.wakeAfter(relistTime - now.Sub(cmp.Or(t.stopped, t.cgroupRemoved)))
}

// wakeAfter reports whether any time remains and, if so, wakes Wait when it has passed.
func (n *Node) wakeAfter(remaining time.Duration) bool {
	if remaining > 0 {
		time.AfterFunc(remaining, n.notify)
	}
	return remaining > 0
}

func (n *Node) podsDir() string { return filepath.Join(n.Config.RootDir, "pods") }

// podCgroups returns where the kubelet may create a pod's cgroup, for each QoS class and
// cgroup driver, on cgroup v2 and on v1's memory hierarchy.
func (n *Node) podCgroups(uid string) []string {
	slice := strings.ReplaceAll(uid, "-", "_") + ".slice"
	var paths []string
	for _, root := range []string{n.cgroupRoot, n.cgroupRoot + "/memory"} {
		paths = append(paths, root+"/kubepods/pod"+uid, root+"/kubepods.slice/kubepods-pod"+slice)
		for _, class := range []string{"burstable", "besteffort"} {
			paths = append(paths,
				root+"/kubepods/"+class+"/pod"+uid,
				root+"/kubepods.slice/kubepods-"+class+".slice/kubepods-"+class+"-pod"+slice)
		}
	}
	return paths
}

// cgroupParents returns the directories in which this node's kubelet creates the cgroups of pods.
func (n *Node) cgroupParents() []string {
	var parents []string
	for _, path := range n.podCgroups("") {
		if parent := filepath.Dir(path); exists(parent) {
			parents = append(parents, parent)
		}
	}
	return parents
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
