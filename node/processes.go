package node

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Process is a process of this machine. It can exit at any moment, so whatever cannot be read of it is empty.
type Process struct{ procfs.Proc }

func (p Process) String() string {
	name, _ := p.Comm()
	return fmt.Sprintf("%s (pid %d)", name, p.PID)
}

// in reports whether the process belongs to a container. Runtimes name a container's cgroup after its ID.
func (p Process) in(container string) bool {
	cgroups, _ := p.Cgroups()
	return slices.ContainsFunc(cgroups, func(c procfs.Cgroup) bool { return strings.Contains(c.Path, container) })
}

func processes() []Process {
	procs, _ := procfs.AllProcs()
	var all []Process
	for _, proc := range procs {
		all = append(all, Process{proc})
	}
	return all
}

// Listeners returns the processes that accept TCP connections for "host:port". A
// host that is a name, or unspecified, stands for every address.
func Listeners(address string) []Process {
	const stateListen = 10
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	host, port, _ := net.SplitHostPort(address)
	ip := net.ParseIP(host)
	// Reading the tables takes about 0.3 s with 18,000 sockets, which is acceptable once for each new container.
	v4, _ := proc.NetTCP()  //nolint:staticcheck // deprecated for netlink, which needs a parser and a kernel module
	v6, _ := proc.NetTCP6() //nolint:staticcheck // the same
	var sockets []string
	for _, socket := range slices.Concat(v4, v6) {
		sameHost := ip == nil || ip.IsUnspecified() || socket.LocalAddr.IsUnspecified() || socket.LocalAddr.Equal(ip)
		if socket.St == stateListen && sameHost && strconv.FormatUint(socket.LocalPort, 10) == port {
			sockets = append(sockets, fmt.Sprintf("socket:[%d]", socket.Inode))
		}
	}
	if len(sockets) == 0 {
		return nil
	}
	return slices.DeleteFunc(processes(), func(p Process) bool {
		open, _ := p.FileDescriptorTargets()
		return !slices.ContainsFunc(open, func(target string) bool { return slices.Contains(sockets, target) })
	})
}
