//go:build integration

package etcd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var minorsInTheLab = []string{"3.5", "3.6", "3.7"}

func TestReadData(t *testing.T) {
	t.Parallel()
	for _, version := range minorsInTheLab {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := startCluster(t, version)[0]
			member, cluster := s.access.Member, must(Inspect(t.Context(), s.access))
			want := Data{Dir: member.DataDir, Present: true, InUse: true, ClusterID: cluster.ID, MemberID: cluster.Members[0].ID}
			compare := func(when string) {
				t.Helper()
				if diff := cmp.Diff(want, ReadData(member)); diff != "" || HasData(member) != want.Present {
					t.Errorf("%s, HasData returns %v, and ReadData differs by:\n%s", when, HasData(member), diff)
				}
			}
			compare("before any write")

			revision := s.put("key", "value")
			s.stop()
			want.InUse, want.HasWrites, want.Revision = false, true, revision
			compare("after a write and a stop")

			moved := filepath.Join(t.TempDir(), "wal")
			check(t, os.Rename(member.logDir(), moved))
			member.WALDir = moved
			compare("with the log in --wal-dir")

			want, member.WALDir = Data{Dir: member.DataDir}, ""
			compare("with no log")
			check(t, os.Mkdir(member.logDir(), 0o700))
			compare("with an empty directory for the log")
			member.WALDir = moved
			check(t, os.Remove(member.databasePath()))
			compare("with no database")
		})
	}
}

// The undo of a restore deletes restored data that has no writes. A write must show even if etcd is killed at once,
// and what etcd does by itself must not count as one.
func TestRestoredDataHasWritesOnceAClientHasWritten(t *testing.T) {
	t.Parallel()
	for _, version := range minorsInTheLab {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := startCluster(t, version)[0]
			s.put("key", "from before the snapshot")
			info := must(Snapshot(t.Context(), s.access, filepath.Join(t.TempDir(), "db")))
			for name, write := range map[string]clientv3.Op{
				"put":         clientv3.OpPut("key", "new"),
				"delete":      clientv3.OpDelete("key"),
				"transaction": clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut("key", "new")}, nil),
			} {
				staging := s.path("restore-before-" + name)
				check(t, Restore(t.Context(), info.Path, s.access, staging))
				s.swapIn(staging)
				if data := ReadData(s.access.Member); !data.Present || data.HasWrites {
					t.Errorf("before etcd has started, the restored data is %+v", data)
				}

				s.move(version)
				s.get("key")
				if data := ReadData(s.access.Member); data.HasWrites {
					t.Errorf("after a start and a read, the restored data is %+v", data)
				}

				s.do(write)
				s.kill()
				if data := ReadData(s.access.Member); !data.HasWrites {
					t.Errorf("after a %s, the restored data is %+v", name, data)
				}
				s.move(version)
			}
		})
	}
}

func TestALogThatCannotBeReadMayHaveWrites(t *testing.T) {
	t.Parallel()
	s := startCluster(t, "3.6")[0]
	s.stop()
	member := s.access.Member
	if data := ReadData(member); data.HasWrites {
		t.Fatalf("with no write, the data is %+v", data)
	}
	segment := must(filepath.Glob(filepath.Join(member.logDir(), "*.wal")))[0]
	check(t, os.Remove(segment))
	check(t, os.Mkdir(segment, 0o700)) // not even root can read that as a file
	if data := ReadData(member); !data.Present || !data.HasWrites {
		t.Errorf("with an unreadable log, the data is %+v", data)
	}
}

func TestRejoinedWantsTheRevisionFromBefore(t *testing.T) {
	t.Parallel()
	s := startCluster(t, "3.6")[0]
	revision := s.put("key", "value")
	s.move("3.6")
	check(t, Rejoined(t.Context(), s.access, v(""), revision-1))
	check(t, Rejoined(t.Context(), s.access, v(""), revision))

	s.stop()
	check(t, os.RemoveAll(s.path("member")))
	s.move("3.6") // it founds an empty cluster, which is healthy in every other way
	wantError(t, Rejoined(t.Context(), s.access, v(""), revision), "etcd is at revision 1, but it was at 2 before")
}
