package node

import (
	"os"
	"path/filepath"
	"strings"
)

// podCgroups gives where the kubelet makes a pod's cgroup, for each QoS class and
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

// kubeletHolds reports whether the kubelet is still at work on a pod. Removing
// the pod's cgroup is its last visible act before it lets a successor start.
// Where the cgroups cannot be found, the pod's directory serves; that goes up to 2 s later.
func (n *Node) kubeletHolds(uid string) bool {
	findable := false
	for _, path := range podCgroups(uid) {
		if exists(filepath.Dir(path)) {
			findable = true
			if exists(path) {
				return true
			}
		}
	}
	return !findable && exists(filepath.Join(n.Config.RootDir, "pods", uid))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
