package node

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"kubestep/manifest/lint"
	"kubestep/node/journal"
	"kubestep/node/kubelet"
	"kubestep/node/systemd"
	"kubestep/watch"
)

const kubeletUnit = "kubelet.service"

// KubeletDown returns why the kubelet is not running, or "" if it is.
func (n *Node) KubeletDown(ctx context.Context) string {
	state, err := systemd.UnitState(ctx, kubeletUnit)
	if state.Running() {
		return ""
	}
	// It may run under another name, or without systemd.
	if config, _ := kubelet.Discover(kubelet.Overrides{}); config.Running {
		return ""
	}
	if err != nil || state.Load == "not-found" {
		return "no kubelet is running"
	}
	return fmt.Sprintf("%s is %s", kubeletUnit, state)
}

// KubeletAge returns how long the kubelet has run, or zero if it does not.
func (n *Node) KubeletAge() time.Duration {
	config, _ := kubelet.Discover(kubelet.Overrides{})
	process, err := procfs.NewProc(config.PID)
	if err != nil {
		return 0
	}
	stat, err := process.Stat()
	if err != nil {
		return 0
	}
	started, _ := stat.StartTime()
	return time.Since(time.UnixMilli(int64(started * 1000)))
}

// AwaitingSync reports whether the kubelet has yet to reach an API server since it
// started. Until it has, it starts static pods but stops none.
func (n *Node) AwaitingSync(ctx context.Context) bool {
	config, err := kubelet.Discover(kubelet.Overrides{})
	if err != nil || !config.Running {
		return false
	}
	awaiting, seen := false, 0
	err = journal.Scan(ctx, config.PID, func(entry journal.Entry) bool {
		event, _ := watch.ParseEvent(entry.At, entry.Message, n.Config.NodeName)
		awaiting = event.Cause == watch.AwaitingSync || awaiting && event.Cause != watch.Synced
		// The kubelet logs the wait as it starts. If its first entries do not show it, they have been rotated away.
		seen++
		return event.Cause != watch.Synced && (awaiting || seen < 1000)
	})
	return err == nil && awaiting
}

// KubeletPID returns the ID of the kubelet's process, or 0 if none runs. It needs no readable configuration.
func (n *Node) KubeletPID() int { return kubelet.PID() }

// KubeletLog returns the kubelet's last few messages.
func (n *Node) KubeletLog(ctx context.Context) (lines []string) {
	entries, _ := journal.Recent(ctx, 8) // a run has said so if the journal cannot be read
	for _, entry := range entries {
		text, _, _ := strings.Cut(entry.Message, ", path: &") // it goes on with the whole configuration
		lines = append(lines, text)
	}
	return lines
}

// KubeletHost describes the machine as a kubelet checks it.
func (n *Node) KubeletHost(ctx context.Context) kubelet.Host {
	runtime, err := n.runtime.Describe(ctx)
	host := kubelet.Host{
		CgroupV1: n.cgroupVersion() == 1,
		Runtime:  runtime.Name + " " + runtime.Version, OldRuntime: err == nil && runtime.CgroupDriver == "",
	}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		swaps, _ := proc.Swaps() // a kernel without swap has no such file
		host.SwapOn = len(swaps) > 0
	}
	return host
}

// KubeletBinaries are the programs that a restart of the kubelet is about.
type KubeletBinaries struct {
	// Running has no Path if no kubelet runs.
	Running, New kubelet.Program
	// Path is what kubelet.service starts, and Installed says that New is there already.
	Path      string
	Installed bool
	// Obstacles and Rejection say why New would not start. TrialErr is set if New could not be asked.
	Obstacles []lint.Finding
	Rejection string
	TrialErr  error
}

// ReadKubeletBinaries examines the running kubelet, and the one at a path or, for "", the one that kubelet.service starts.
func (n *Node) ReadKubeletBinaries(ctx context.Context, path string) (b KubeletBinaries, err error) {
	command, err := systemd.ServiceCommand(ctx, kubeletUnit)
	if err != nil {
		return b, err
	}
	if b.Path = command.Path; filepath.Base(b.Path) != "kubelet" {
		return b, fmt.Errorf("%s starts %s, and not the kubelet itself", kubeletUnit, b.Path)
	}
	if b.New, err = kubelet.Identify(ctx, cmp.Or(path, b.Path)); err != nil {
		return b, err
	}
	installed, _, err := kubelet.Checksum(b.Path)
	if b.Installed = installed == b.New.Checksum; err != nil {
		return b, err
	}
	// A kubelet that keeps exiting is no way back.
	const settled = 3 * time.Second
	if pid := n.KubeletPID(); pid != 0 {
		b.Running, err = kubelet.Identify(ctx, kubelet.RunningPath(pid))
		time.Sleep(settled - n.KubeletAge())
		if n.KubeletPID() != pid {
			b.Running, err = kubelet.Program{}, nil
		}
	}
	if err != nil {
		return b, err
	}
	next, err := kubelet.NextStart(command)
	if err != nil {
		return b, err
	}
	b.Obstacles = next.Obstacles(b.New.Version, n.KubeletHost(ctx))
	b.Rejection, b.TrialErr = next.Try(ctx, b.New)
	return b, nil
}

// ReloadUnits has systemd read the unit files that a package may have replaced.
func (n *Node) ReloadUnits(ctx context.Context) error { return systemd.Reload(ctx) }

// RestartKubelet restarts the kubelet's unit. Its containers keep running.
func (n *Node) RestartKubelet(ctx context.Context) error { return systemd.Restart(ctx, kubeletUnit) }
