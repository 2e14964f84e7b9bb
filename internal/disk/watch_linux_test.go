package disk

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

func TestReplaceWakesWhoeverWatchesALink(t *testing.T) {
	_, target := oldFile(t)
	link := filepath.Join(t.TempDir(), "pod.yaml")
	check(t, os.Symlink(target, link))
	watcher, err := fsnotify.NewWatcher()
	check(t, err)
	defer watcher.Close()
	check(t, watcher.Add(filepath.Dir(link)))
	check(t, Replace(OS{}, link, []byte("new"), nil))
	select {
	case event := <-watcher.Events:
		if event.Name != link {
			t.Errorf("got %v", event)
		}
	case <-time.After(30 * time.Second):
		t.Error("no event")
	}
}
