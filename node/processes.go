package node

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Process is a process of this machine.
type Process struct {
	PID    int
	cgroup string
}

// In reports whether the process belongs to a container; runtimes name its cgroup after its ID.
func (p Process) In(container string) bool { return strings.Contains(p.cgroup, container) }

func (p Process) String() string {
	name, _ := os.ReadFile(p.path("comm"))
	return fmt.Sprintf("%s (pid %d)", strings.TrimSpace(string(name)), p.PID)
}

func (p Process) path(name string) string { return filepath.Join("/proc", strconv.Itoa(p.PID), name) }

func processes() []Process {
	entries, _ := os.ReadDir("/proc")
	var all []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p := Process{PID: pid}
		if cgroup, err := os.ReadFile(p.path("cgroup")); err == nil {
			p.cgroup = string(cgroup)
			all = append(all, p)
		}
	}
	return all
}

// Listeners returns the processes that accept TCP connections for "host:port". A
// host that is a name, or unspecified, stands for every address.
func Listeners(address string) []Process {
	colon := strings.LastIndex(address, ":")
	host, _ := netip.ParseAddr(strings.Trim(address[:max(colon, 0)], "[]"))
	var sockets []string
	for _, l := range slices.Concat(listening("/proc/net/tcp"), listening("/proc/net/tcp6")) {
		ip := l.address.Addr()
		if strconv.Itoa(int(l.address.Port())) == address[colon+1:] && (!host.IsValid() || host.IsUnspecified() || ip.IsUnspecified() || ip == host) {
			sockets = append(sockets, "socket:["+l.inode+"]")
		}
	}
	if len(sockets) == 0 {
		return nil
	}
	return slices.DeleteFunc(processes(), func(p Process) bool {
		fds, _ := os.ReadDir(p.path("fd"))
		return !slices.ContainsFunc(fds, func(fd os.DirEntry) bool {
			target, _ := os.Readlink(p.path("fd/" + fd.Name()))
			return slices.Contains(sockets, target)
		})
	})
}

type listener struct {
	address netip.AddrPort
	inode   string
}

// listening reads a socket table, in which listeners come first.
func listening(table string) []listener {
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	var listeners []listener
	lines := bufio.NewScanner(file)
	lines.Scan() // the heading
	for lines.Scan() {
		const stateListen = "0A"
		fields := strings.Fields(lines.Text())
		if len(fields) < 10 || fields[3] != stateListen {
			break
		}
		hexIP, hexPort, _ := strings.Cut(fields[1], ":")
		raw, _ := hex.DecodeString(hexIP)
		for word := range slices.Chunk(raw, 4) { // each is printed as a number of this machine
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		ip, _ := netip.AddrFromSlice(raw)
		port, _ := strconv.ParseUint(hexPort, 16, 16)
		listeners = append(listeners, listener{netip.AddrPortFrom(ip.Unmap(), uint16(port)), fields[9]})
	}
	return listeners
}
