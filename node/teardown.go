package node

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// podCgroups returns where the kubelet makes a pod's cgroup, for each QoS class and
// cgroup driver, on cgroup v2 and on v1's memory hierarchy.
func podCgroups(uid string) []string {
	slice := strings.ReplaceAll(uid, "-", "_") + ".slice"
	var paths []string
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/memory"} {
		paths = append(paths, root+"/kubepods/pod"+uid, root+"/kubepods.slice/kubepods-pod"+slice)
		for _, class := range []string{"burstable", "besteffort"} {
			paths = append(paths,
				root+"/kubepods/"+class+"/pod"+uid,
				root+"/kubepods.slice/kubepods-"+class+".slice/kubepods-"+class+"-pod"+slice)
		}
	}
	return paths
}

const (
	// relistTime covers the kubelet's period of 1 s for listing containers, and the listing itself.
	relistTime = 1300 * time.Millisecond
	// lastActs covers what follows the removal of the one cgroup that is looked at.
	lastActs = 40 * time.Millisecond
)

// A teardown is what has been seen of one pod's end.
type teardown struct {
	live bool
	// stopped is when the pod was first seen to be live no longer, and held when its cgroup was last seen.
	stopped, held time.Time
}

// kubeletHolds reports whether the kubelet is still at work on a pod, and so will not let a successor start.
//
// The pod's worker waits for the next listing of containers, and then removes the pod's
// cgroup as its last act. But the housekeeping that runs every 2 s may get there first. It
// takes the pod's directory too, and the worker then ends unseen, within one listing.
// Where the cgroups cannot be found, the directory has to serve alone.
func (n *Node) kubeletHolds(uid string, live bool) bool {
	now, t := time.Now(), n.teardowns[uid]
	if t.live && !live {
		t.stopped = now
	}
	findable := false
	for _, path := range podCgroups(uid) {
		if exists(filepath.Dir(path)) {
			if findable = true; exists(path) {
				t.held = now
			}
		}
	}
	t.live = live
	n.teardowns[uid] = t

	switch {
	case live:
		return false
	case now.Sub(t.held) < lastActs:
		return true
	case exists(filepath.Join(n.Config.RootDir, "pods", uid)):
		return !findable
	}
	return now.Sub(cmp.Or(t.stopped, t.held)) < relistTime
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
