package kubelet

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// findProcess looks in /proc for this node's kubelet.
func findProcess(root filesystem) (launch, bool) {
	entries, err := os.ReadDir(root.path("proc"))
	if err != nil {
		return launch{}, false
	}
	var oldest launch
	var oldestStart uint64
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p := process(root.path("proc", entry.Name()))
		argv := p.list("cmdline")
		if !isKubeletDaemon(argv) || !p.isThisNodes(process(root.path("proc", "self"))) {
			continue
		}
		if start := p.startTime(); oldest.pid == 0 || start < oldestStart {
			oldestStart = start
			oldest = launch{root: root, pid: pid, args: argv[1:], env: p.list("environ"), dir: cmp.Or(p.link("cwd"), "/")}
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

// process is a directory under /proc. It can vanish or be off limits at any
// moment, so whatever cannot be read is empty.
type process string

// isThisNodes rules out the kubelet of a nested node, such as kind's, and
// another user's process that calls itself kubelet: its command line would
// choose the credential providers that root then runs.
func (p process) isThisNodes(self process) bool {
	if len(p.status("NSpid")) != len(self.status("NSpid")) {
		return false
	}
	if exe := p.link("exe"); exe != "" && !strings.HasPrefix(filepath.Base(exe), "kubelet") {
		return false
	}
	uids := p.status("Uid")
	return len(uids) > 0 && (uids[0] == "0" || uids[0] == strconv.Itoa(os.Geteuid()))
}

func (p process) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(string(p), name))
	return string(text)
}

func (p process) link(name string) string {
	target, _ := os.Readlink(filepath.Join(string(p), name))
	return target
}

func (p process) list(name string) []string {
	text := p.read(name)
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}

func (p process) status(key string) []string {
	for line := range strings.Lines(p.read("status")) {
		if rest, ok := strings.CutPrefix(line, key+":"); ok {
			return strings.Fields(rest)
		}
	}
	return nil
}

func (p process) startTime() uint64 {
	// The command name may hold spaces, so count from its closing parenthesis.
	const fieldAfterName = 19
	stat := p.read("stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= fieldAfterName {
		return 0
	}
	ticks, _ := strconv.ParseUint(fields[fieldAfterName], 10, 64)
	return ticks
}
