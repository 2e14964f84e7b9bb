package kubelet

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// PID returns the ID of this node's kubelet, or 0 if none runs.
func PID() int {
	l, _ := findProcess("/")
	return l.pid
}

// findProcess looks in /proc for this node's kubelet, and takes the oldest if there are several.
// A process can exit or be off limits at any moment, so whatever cannot be read of it is empty.
func findProcess(root filesystem) (launch, bool) {
	proc, err := procfs.NewFS(root.path("proc"))
	if err != nil {
		return launch{}, false
	}
	self, err := proc.Self()
	if err != nil {
		return launch{}, false
	}
	all, _ := proc.AllProcs()
	var oldest launch
	var oldestStart uint64
	for _, p := range all {
		argv, _ := p.CmdLine()
		if !isKubeletDaemon(argv) || !isThisNodes(p, self) {
			continue
		}
		if stat, _ := p.Stat(); oldest.pid == 0 || stat.Starttime < oldestStart {
			env, _ := p.Environ()
			dir, _ := p.Cwd()
			oldest = launch{root: root, pid: p.PID, args: argv[1:], env: env, dir: cmp.Or(dir, "/")}
			oldestStart = stat.Starttime
		}
	}
	return oldest, oldest.pid != 0
}

func isKubeletDaemon(argv []string) bool {
	return len(argv) > 0 && filepath.Base(argv[0]) == "kubelet" &&
		!slices.ContainsFunc(argv[1:], func(arg string) bool {
			return slices.Contains([]string{"--version", "--version=true", "--version=raw", "--help", "-h"}, arg)
		})
}

// isThisNodes rules out the kubelet of a nested node, such as kind's, and
// another user's process that calls itself kubelet: its command line would
// choose the credential providers that root then runs.
func isThisNodes(p, self procfs.Proc) bool {
	status, err := p.NewStatus()
	own, _ := self.NewStatus()
	if err != nil || len(status.NSpids) != len(own.NSpids) {
		return false
	}
	if exe, _ := p.Executable(); exe != "" && !strings.HasPrefix(filepath.Base(exe), "kubelet") {
		return false
	}
	return status.UIDs[0] == 0 || status.UIDs[0] == uint64(os.Geteuid())
}
