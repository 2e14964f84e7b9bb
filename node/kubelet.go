package node

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"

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

// RestartKubelet restarts the kubelet's unit. Its containers keep running.
func (n *Node) RestartKubelet(ctx context.Context) error { return systemd.Restart(ctx, kubeletUnit) }
