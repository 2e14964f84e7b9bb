package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"kubestep/node/journal"
	"kubestep/watch"
)

const (
	// pollInterval limits Wait while a change could go unannounced.
	pollInterval = 100 * time.Millisecond
	// recheckInterval limits Wait just after a change.
	recheckInterval = 25 * time.Millisecond
)

// Wait returns when Observe may show something new, and after limit at the latest.
// Nothing announces the result of a probe or a port that closes, so a caller that waits for one must pass a
// short limit. A caller with a deadline of its own must pass no more than the time that remains.
func (n *Node) Wait(ctx context.Context, limit time.Duration) {
	if !n.following.Load() || n.runtimeDown {
		limit = min(limit, pollInterval)
	}
	// The runtime creates or removes a container's cgroup before it reports the container's new state, and
	// does not announce the report. So a change is followed by further checks, at growing intervals.
	limit = min(limit, max(recheckInterval, time.Since(n.lastChange)/4))
	select {
	case <-n.changed:
		n.lastChange = time.Now()
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// notify ends the current call of Wait, or else the next one.
func (n *Node) notify() {
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

// Follow starts to collect the kubelet's events and to wake Wait on changes, until Close.
// If it returns an error, Wait polls. Without the journal, observations also have no events.
func (n *Node) Follow(manifestsDir string) (journalErr, inotifyErr error) {
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	journalErr = journal.Follow(ctx, func(entry journal.Entry) {
		if event, ok := watch.ParseEvent(entry.At, entry.Message, n.Config.NodeName); ok {
			slog.DebugContext(ctx, "kubelet event", "cause", event.Cause, "pod", event.Pod, "uid", event.UID)
			n.mu.Lock()
			n.events = append(n.events, event)
			n.mu.Unlock()
			n.notify()
		}
	})
	parents := n.cgroupParents()
	n.following.Store(journalErr == nil && len(parents) > 0)
	inotifyErr = n.followDirectories(ctx, manifestsDir, parents)
	if inotifyErr != nil {
		n.following.Store(false)
	}
	slog.DebugContext(ctx, "following the node", "polling", !n.following.Load(), "cgroups", parents,
		"journal", journalErr == nil, "inotify", inotifyErr == nil)
	return journalErr, inotifyErr
}

// followDirectories wakes Wait when a manifest changes, and when an entry appears in or disappears from:
//   - the pod log directory and the kubelet's pods directory, which have an entry for each pod;
//   - the parents of the pods' cgroups;
//   - each pod's cgroup, which has a child for its sandbox and for each running container.
func (n *Node) followDirectories(ctx context.Context, manifestsDir string, cgroupParents []string) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	manifestsDir = filepath.Clean(manifestsDir)
	for _, dir := range append([]string{manifestsDir, n.Config.PodLogsDir, n.podsDir()}, cgroupParents...) {
		if err := watcher.Add(dir); err != nil {
			return errors.Join(fmt.Errorf("watching %s: %w", dir, err), watcher.Close())
		}
	}
	watchPodCgroup := func(dir string) {
		if err := watcher.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			n.startPolling(ctx, err)
		}
	}
	for _, pattern := range n.podCgroups("*") {
		dirs, _ := filepath.Glob(pattern)
		for _, dir := range dirs {
			watchPodCgroup(dir)
		}
	}
	go func() {
		defer func() { _ = watcher.Close() }()
		for {
			select {
			case <-ctx.Done():
				return
			case err := <-watcher.Errors: // the creation of a pod's cgroup may be among the lost events
				n.startPolling(ctx, err)
			case event := <-watcher.Events:
				dir := filepath.Dir(event.Name)
				if event.Has(fsnotify.Create) && slices.Contains(cgroupParents, dir) {
					watchPodCgroup(event.Name)
				}
				if dir == manifestsDir || event.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename) {
					n.notify()
				}
			}
		}
	}()
	return nil
}

func (n *Node) startPolling(ctx context.Context, cause error) {
	slog.DebugContext(ctx, "inotify failed, so waits poll from now on", "error", cause)
	n.following.Store(false)
	n.notify()
}

// RecentEvents returns the events in the end of the kubelet's journal.
func (n *Node) RecentEvents(ctx context.Context) ([]watch.Event, error) {
	entries, err := journal.Recent(ctx, 2000)
	var events []watch.Event
	for _, entry := range entries {
		if event, ok := watch.ParseEvent(entry.At, entry.Message, n.Config.NodeName); ok {
			events = append(events, event)
		}
	}
	return events, err
}
