//go:build integration

package etcd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kubestep/internal/labtest"
)

var minorSteps = []struct{ old, next string }{{"3.5", "3.6"}, {"3.6", "3.7"}}

func (s *server) wantCanRead(old string, want bool, reason string) {
	s.t.Helper()
	ok, why, err := CanDowngrade(s.t.Context(), s.access, v(labtest.EtcdVersion(s.t, old)))
	if err != nil || ok != want || !strings.Contains(why, reason) {
		s.t.Fatalf("CanDowngrade(%s) = %v, %q, %v; want %v, %q", old, ok, why, err, want, reason)
	}
}

// Each verdict is followed by starting the old binary, which must agree with it.
func TestCanReadSingleMember(t *testing.T) {
	t.Parallel()
	for _, step := range minorSteps {
		t.Run(step.old+" to "+step.next, func(t *testing.T) {
			t.Parallel()
			s := startCluster(t, step.old)[0]
			s.put("kept", "yes")
			s.wantCanRead(step.old, true, "still runs")

			// The new binary opens the data, and dies before it has elected itself.
			s.stop()
			s.start(step.next, "--initial-election-tick-advance=false", "--heartbeat-interval=5000", "--election-timeout=50000")
			eventually(t, func() error {
				if log, _ := os.ReadFile(s.logPath); !strings.Contains(string(log), "starting etcd server") {
					return os.ErrNotExist
				}
				return nil
			})
			s.wantCanRead(step.old, false, "")
			s.kill()
			s.wantCanRead(step.old, true, "its data is still at version "+step.old)
			s.move(step.old)
			if value, _ := s.get("kept"); value != "yes" {
				t.Fatalf("read %q after going back", value)
			}

			s.stop()
			database := s.path("member/snap/db")
			before := must(os.ReadFile(database))
			s.move(step.next)
			s.wantCanRead(step.old, false, "raised to "+step.next)
			s.stop()
			s.wantCanRead(step.old, false, "raised to "+step.next)
			s.wantCanRead(step.next, true, "still at version "+step.next)
			s.refusesData(step.old)

			// As after a crash before the database's next commit: only the log knows.
			writeFile(t, database, before)
			s.wantCanRead(step.old, false, "raised to "+step.next)
			s.refusesData(step.old)
		})
	}
}

func TestCanReadThreeMembers(t *testing.T) {
	t.Parallel()
	for _, step := range minorSteps {
		t.Run(step.old+" to "+step.next, func(t *testing.T) {
			t.Parallel()
			servers := startCluster(t, step.next, step.next, step.old)
			first, last := servers[0], servers[2]
			next := v(labtest.EtcdVersion(t, step.next))

			if Raises(must(Inspect(t.Context(), first.access)), next) {
				t.Error("the first member is said to raise the cluster version")
			}
			first.wantCanRead(step.old, true, "cp3 still runs")
			time.Sleep(time.Second) // etcd commits the members' addresses to its database every 100 ms
			first.kill()
			first.wantCanRead(step.old, true, "cp3 still runs")
			first.move(step.old)
			first.move(step.next)

			if !Raises(must(Inspect(t.Context(), last.access)), next) {
				t.Error("the last member is not said to raise the cluster version")
			}
			last.stop()
			first.put("while", "down")
			last.wantCanRead(step.old, true, "still at version "+step.old)

			// The others raise the version, and this member's files never hear of it.
			before := filepath.Join(t.TempDir(), "before")
			check(t, os.CopyFS(before, os.DirFS(last.path())))
			last.move(step.next)
			last.kill()
			check(t, os.RemoveAll(last.path()))
			check(t, os.Rename(before, last.path()))
			first.put("after", "raise")
			last.wantCanRead(step.old, false, "raised to "+step.next)

			servers[0].kill()
			servers[1].kill()
			last.wantCanRead(step.old, false, "no quorum of the other members")
		})
	}
}

func TestCanReadDamagedData(t *testing.T) {
	t.Parallel()
	s := startCluster(t, "3.5")[0]
	s.put("last", strings.Repeat("x", 4000))
	s.stop()
	segment := must(filepath.Glob(s.path("member/wal/*.wal")))[0]
	log := must(os.ReadFile(segment))
	log = log[:strings.LastIndex(string(log), "xxxx")+2000]
	database := s.path("member/snap/db")
	db := must(os.ReadFile(database))

	// 3.5 proposes its version through the v2 store.
	if got := must(readLog(filepath.Dir(segment))).clusterVersion; got != v("3.5.0") {
		t.Errorf("the log's version is %s", got)
	}
	flipped := append([]byte{}, log...)
	flipped[strings.Index(string(log), "/0/version")]++
	for _, test := range []struct {
		name    string
		log, db []byte
		want    bool
		reason  string
	}{
		{"torn last write", log[:len(log)-3000], db, true, "still at version 3.5"},
		{"damaged log", flipped, db, false, "crc mismatch"},
		{"empty database", log, nil, false, "cannot be established"},
		{"database cut short", log, db[:8192], false, "cannot be established"},
		{"database overwritten", log, []byte(strings.Repeat("junk", 8192)), false, "cannot be established"},
	} {
		t.Log(test.name)
		writeFile(t, segment, test.log)
		writeFile(t, database, test.db)
		s.wantCanRead("3.5", test.want, test.reason)
		if after := must(os.ReadFile(database)); string(after) != string(test.db) {
			t.Error("the database was changed")
		}
	}
	check(t, os.RemoveAll(s.path()))
	s.wantCanRead("3.5", false, "cannot be established")
}
