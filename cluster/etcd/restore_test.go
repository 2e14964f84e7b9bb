//go:build integration

package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// swapIn does the caller's part, leaving both sibling directories in place.
func (s *server) swapIn(staging string) {
	s.t.Helper()
	s.stop()
	check(s.t, os.Rename(s.path("member"), filepath.Join(must(os.MkdirTemp(s.path(), "old")), "member")))
	check(s.t, os.Rename(filepath.Join(staging, "member"), s.path("member")))
}

func TestRestore(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		writer  string
		readers []string
	}{
		{"3.5.21", []string{"3.5.21", "3.6.5"}},
		{"3.5", []string{"3.5", "3.6"}},
		{"3.6", []string{"3.6", "3.7"}},
		{"3.7", []string{"3.7", "3.7"}},
	} {
		t.Run(test.writer, func(t *testing.T) {
			t.Parallel()
			s := startCluster(t, test.writer)[0]
			s.put("deleted", "brought back")
			info := must(Snapshot(t.Context(), s.access, filepath.Join(t.TempDir(), "db")))
			staging := s.path("kubestep-restore")

			for i, reader := range test.readers {
				s.do(clientv3.OpDelete("deleted"))
				seen := s.put("later", "lost")
				if i == 1 {
					s.stop() // the revision to pass must now come from the data directory
				}
				check(t, Restore(t.Context(), info.Path, s.access, staging))
				s.swapIn(staging)
				s.move(reader)

				value, revision := s.get("deleted")
				if later, _ := s.get("later"); value != "brought back" || later != "" || revision < seen+revisionBump {
					t.Fatalf("%s reads %q and %q at revision %d, after %d", reader, value, later, revision, seen)
				}
				if response := <-s.client().Watch(t.Context(), "deleted", clientv3.WithRev(seen)); !errors.Is(response.Err(), rpctypes.ErrCompacted) {
					t.Errorf("a watch from before the restore gets %+v", response)
				}
				again := must(Snapshot(t.Context(), s.access, filepath.Join(t.TempDir(), "db")))
				if again.Revision != revision || len(again.Members) != 1 {
					t.Errorf("a snapshot of the restored member: %+v", again)
				}
				s.kill()
				s.move(reader)
				if next := s.put("new", "write"); next != revision+1 {
					t.Errorf("after a restart the revision went from %d to %d", revision, next)
				}
			}
		})
	}
}

// job is work for a copy of the test binary, which can be killed, limited and measured.
type job struct {
	Access            Access
	Snapshot, Staging string
	FileSizeLimit     uint64
}

const jobVariable = "KUBESTEP_TEST_ETCD_JOB"

func (j job) command() *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), jobVariable+"="+string(must(json.Marshal(j))))
	return cmd
}

func TestMain(m *testing.M) {
	text := os.Getenv(jobVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	if err := runJob(text); err != nil {
		fmt.Println("returned:", err)
		os.Exit(3)
	}
}

func runJob(text string) error {
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return err
	}
	if j.FileSizeLimit > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: j.FileSizeLimit, Max: j.FileSizeLimit}); err != nil {
			return err
		}
	}
	if j.Staging != "" {
		return Restore(context.Background(), j.Snapshot, j.Access, j.Staging)
	}
	_, err := Snapshot(context.Background(), j.Access, j.Snapshot)
	// The rusage that a parent gets can hold the parent's own peak, from before the exec.
	status, _ := os.ReadFile("/proc/self/status")
	fmt.Print(string(status))
	return err
}

// killWhen runs a job until a path that matches the pattern appears.
func killWhen(t *testing.T, j job, pattern string) {
	t.Helper()
	cmd, done := j.command(), make(chan error, 1)
	check(t, cmd.Start())
	go func() { done <- cmd.Wait() }()
	for len(done) == 0 && len(must(filepath.Glob(pattern))) == 0 {
		runtime.Gosched()
	}
	_ = cmd.Process.Kill()
	<-done
}

func TestInterruptedWork(t *testing.T) {
	t.Parallel()
	s, dir := startCluster(t, "3.6")[0], t.TempDir()
	for i := range 4 {
		s.put(fmt.Sprint(i), strings.Repeat("x", 1<<20))
	}
	path, staging := filepath.Join(dir, "db"), s.path("kubestep-restore")

	output, _ := job{Access: s.access, Snapshot: path, FileSizeLimit: 1 << 20}.command().CombinedOutput()
	if !strings.Contains(string(output), "file too large") || listing(t, dir) != "" {
		t.Errorf("a failed write left %q, and said %s", listing(t, dir), output)
	}
	killWhen(t, job{Access: s.access, Snapshot: path}, dir+"/.db.*")
	if _, err := Snapshot(t.Context(), s.access, path); err != nil || listing(t, dir) != "db" {
		t.Fatalf("the rerun left %q: %v", listing(t, dir), err)
	}
	saved := must(Verify(path))
	s.put("later", "write")
	output, _ = job{Access: s.access, Snapshot: path, FileSizeLimit: 1 << 20}.command().CombinedOutput()
	if !strings.Contains(string(output), "file too large") || must(Verify(path)).Checksum != saved.Checksum {
		t.Errorf("a failed write must keep the older snapshot; it said %s", output)
	}

	// Writes fail in the copy, in the database's growth, and in the log. The library exits on the second.
	size := uint64(saved.Size)
	for _, limit := range []uint64{size / 2, size, 48 << 20} {
		output, _ := job{Access: s.access, Snapshot: path, Staging: staging, FileSizeLimit: limit}.command().CombinedOutput()
		if !strings.HasPrefix(string(output), "returned:") || !strings.Contains(string(output), "file too large") || listing(t, staging) != "" {
			t.Errorf("a limit of %d bytes left %q, and said %s", limit, listing(t, staging), output)
		}
	}

	owner := os.Getuid()
	if owner == 0 {
		owner = 4242
		check(t, os.Chown(s.path("member"), owner, owner))
	}
	for _, stage := range []string{"partial/member/snap/db", "partial/member/wal*", "partial/member/snap/*.snap", "member"} {
		killWhen(t, job{Access: s.access, Snapshot: path, Staging: staging}, filepath.Join(staging, stage))
		check(t, Restore(t.Context(), path, s.access, staging))
		if got := listing(t, staging); got != "member" {
			t.Fatalf("killed at %s, the rerun left %q", stage, got)
		}
	}
	check(t, filepath.Walk(staging, func(path string, info fs.FileInfo, err error) error {
		if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != owner {
			t.Errorf("%s is not owned like the old data", path)
		}
		return err
	}))
	s.swapIn(staging)
	s.move("3.6")
	if value, _ := s.get("3"); len(value) != 1<<20 {
		t.Errorf("read %d bytes back", len(value))
	}

	link, withLog := filepath.Join(dir, "link"), s.access
	check(t, os.Symlink(s.path(), link))
	withLog.Member.WALDir = dir
	wantError(t, Restore(t.Context(), path, s.access, link), "the data directory itself")
	wantError(t, Restore(t.Context(), path, withLog, staging), "--wal-dir")
	wantError(t, Restore(t.Context(), s.logPath, s.access, staging), "not a usable etcd snapshot")
	if got := listing(t, s.path("member")); got != "snap wal" {
		t.Errorf("the refusals left %q", got)
	}
}
