package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// oldFile makes a directory that holds one file.
func oldFile(t *testing.T) (dir, path string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	path = filepath.Join(dir, "pod.yaml")
	check(t, os.WriteFile(path, []byte("old"), 0o600))
	return dir, path
}

func wantFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	got := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		check(t, err)
		got[entry.Name()] = string(data)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Lstat(path)
	check(t, err)
	if info.Mode() != want {
		t.Errorf("%s has mode %v, want %v", path, info.Mode(), want)
	}
}

// recorder is the real file system, noting each operation and failing one.
type recorder struct {
	OS
	root, failing string
	operations    []string
}

var errInjected = errors.New("injected")

func (r *recorder) do(operation string, run func() error) error {
	operation = strings.ReplaceAll(operation, r.root, "")
	r.operations = append(r.operations, operation)
	if operation == r.failing {
		return errInjected
	}
	return run()
}

func (r *recorder) Create(path string, data []byte, like string) error {
	return r.do("create "+path, func() error { return r.OS.Create(path, data, like) })
}

func (r *recorder) Sync(path string) error {
	return r.do("sync "+path, func() error { return r.OS.Sync(path) })
}

func (r *recorder) Rename(from, to string) error {
	return r.do("rename to "+to, func() error { return r.OS.Rename(from, to) })
}

func TestReplaceKeepsTheMode(t *testing.T) {
	for _, mode := range []fs.FileMode{0o600, 0o644, 0o400, 0o666, 0o750 | fs.ModeSetuid} {
		dir, path := oldFile(t)
		check(t, os.Chmod(path, mode))
		check(t, Replace(OS{}, path, []byte("new"), nil))
		wantFiles(t, dir, map[string]string{"pod.yaml": "new"})
		wantMode(t, path, mode)
	}
}

func TestReplaceMakesANewFilePrivate(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, ".kubestep-pod.yaml"), []byte("left by a crash"), 0o644))
	check(t, Replace(OS{}, filepath.Join(dir, "pod.yaml"), []byte("new"), nil))
	wantFiles(t, dir, map[string]string{"pod.yaml": "new"})
	wantMode(t, filepath.Join(dir, "pod.yaml"), 0o600)
}

func TestReplaceWritesThroughLinks(t *testing.T) {
	dir, target := oldFile(t)
	links := t.TempDir()
	check(t, os.Symlink(target, filepath.Join(links, "absolute")))
	check(t, os.Symlink("absolute", filepath.Join(links, "relative")))
	check(t, Replace(OS{}, filepath.Join(links, "relative"), []byte("new"), nil))
	wantFiles(t, dir, map[string]string{"pod.yaml": "new"})
	wantFiles(t, links, map[string]string{"absolute": "new", "relative": "new"})
	if got, err := os.Readlink(filepath.Join(links, "relative")); got != "absolute" {
		t.Errorf("the link leads to %q, %v", got, err)
	}
}

func TestReplaceFailsWhole(t *testing.T) {
	order := []string{"create /.kubestep-pod.yaml", "sync /.kubestep-pod.yaml", "guard", "rename to /pod.yaml", "sync "}
	for i, failing := range order {
		t.Run(failing, func(t *testing.T) {
			dir, path := oldFile(t)
			r := &recorder{root: dir, failing: failing}
			guard := func() error { return r.do("guard", func() error { return nil }) }
			if err := Replace(r, path, []byte("new"), guard); !errors.Is(err, errInjected) {
				t.Errorf("got %v", err)
			}
			if !slices.Equal(r.operations, order[:i+1]) {
				t.Errorf("did %q", r.operations)
			}
			want := "old"
			if i == len(order)-1 {
				want = "new"
			}
			wantFiles(t, dir, map[string]string{"pod.yaml": want})
		})
	}
}

func TestDirectoriesAreSynced(t *testing.T) {
	dir, path := oldFile(t)
	r := &recorder{root: dir}
	did := func(err error, want ...string) {
		t.Helper()
		if err != nil || !slices.Equal(r.operations, want) {
			t.Errorf("did %q, %v; want %q", r.operations, err, want)
		}
		r.operations = nil
	}
	if err := MakeDir(r, path); err == nil || !strings.Contains(err.Error(), "not a directory") {
		t.Errorf("over a file, MakeDir() = %v", err)
	}
	deep := filepath.Join(dir, "a", "b")
	did(MakeDir(r, deep), "sync "+filepath.Dir(dir), "sync ", "sync /a")
	wantMode(t, filepath.Dir(deep), fs.ModeDir|0o700)
	did(MakeDir(r, deep), "sync /a")
	did(Move(r, path, filepath.Join(deep, "moved")), "rename to /a/b/moved", "sync /a/b", "sync ")
	wantFiles(t, deep, map[string]string{"moved": "old"})
	did(Delete(r, filepath.Dir(deep)), "sync ")
	did(Delete(r, filepath.Dir(deep)), "sync ")
	wantFiles(t, dir, map[string]string{})
}

func TestLock(t *testing.T) {
	dir := t.TempDir()
	if Locked(dir) {
		t.Error("a new directory is locked")
	}
	release, err := Lock(dir)
	check(t, err)
	if _, err := Lock(dir); !errors.Is(err, ErrLocked) || !Locked(dir) {
		t.Errorf("a second Lock() = %v, and Locked() = %v", err, Locked(dir))
	}
	release()
	release, err = Lock(dir)
	check(t, err)
	release()
	if _, err := Lock(filepath.Join(dir, "missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("for a missing directory, Lock() = %v", err)
	}
}
