package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"

	"kubestep/node/journal"
	"kubestep/watch"
)

// Follow starts to collect the kubelet's events and to wake Wait on changes.
// Without either source Observe is still right, but it finds out later or with
// less to say; the errors tell which is missing.
func (n *Node) Follow(manifestsDir string) (journalErr, inotifyErr error) {
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	journalErr = journal.Follow(ctx, func(entry journal.Entry) {
		if event, ok := watch.ParseEvent(entry.At, entry.Message, n.Config.NodeName); ok {
			n.mu.Lock()
			n.events = append(n.events, event)
			n.mu.Unlock()
			n.notify()
		}
	})
	return journalErr, n.followDirectories(ctx, manifestsDir)
}

func (n *Node) notify() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (n *Node) followDirectories(ctx context.Context, manifestsDir string) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	for _, dir := range []string{manifestsDir, n.Config.PodLogsDir} {
		if err := watcher.Add(dir); err != nil {
			return errors.Join(fmt.Errorf("watching %s: %w", dir, err), watcher.Close())
		}
	}
	go func() {
		defer func() { _ = watcher.Close() }()
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Errors: // an overflow only delays the next look
			case event := <-watcher.Events:
				// A static pod's log directory is <namespace>_<name>-<node>_<uid>/<container>.
				inPodLogs := strings.Contains(event.Name, "-"+n.Config.NodeName+"_")
				if inPodLogs && event.Has(fsnotify.Create) && filepath.Ext(event.Name) != ".log" {
					_ = watcher.Add(event.Name)
				}
				if inPodLogs && !event.Has(fsnotify.Write) || filepath.Dir(event.Name) == manifestsDir {
					n.notify()
				}
			}
		}
	}()
	return nil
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
