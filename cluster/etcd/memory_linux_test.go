//go:build integration

package etcd

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// BenchmarkSnapshotMemory snapshots a 1 GiB database in a separate process. The peak resident set includes the
// mapped snapshot file, which the kernel can reclaim. The anonymous memory at the end, which it cannot, must be
// under 100 MB. Run it with -benchtime=1x; it takes 3 GB of disk.
func BenchmarkSnapshotMemory(b *testing.B) {
	s := newServers(b, 1)[0]
	s.move("3.6", "--quota-backend-bytes=4000000000", "--snapshot-count=100")
	client, value := s.client(), strings.Repeat("x", 3000)
	fill := func(size int64) {
		for must(client.Status(b.Context(), s.access.Endpoints[0])).DbSizeInUse < size {
			var puts []clientv3.Op
			for range 128 {
				puts = append(puts, clientv3.OpPut(fmt.Sprint("/registry/pods/", rand.IntN(1000)*128+len(puts)), value))
			}
			must(client.Txn(b.Context()).Then(puts...).Commit())
		}
	}
	// Compaction frees scattered pages for reuse, as in a database that has been in service.
	fill(600 << 20)
	_, revision := s.get("any")
	must(client.Compact(b.Context(), revision, clientv3.WithCompactPhysical()))
	fill(1 << 30)

	var resident, anonymous float64
	var size int64
	for b.Loop() {
		path := filepath.Join(b.TempDir(), "db")
		output, err := job{Access: s.access, Snapshot: path}.command().CombinedOutput()
		if err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		megabytes := func(field string) float64 {
			kibibytes := regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(string(output))[1]
			return must(strconv.ParseFloat(kibibytes, 64)) * 1024 / 1e6
		}
		resident, anonymous = max(resident, megabytes("VmHWM")), max(anonymous, megabytes("RssAnon"))
		size = must(os.Stat(path)).Size()
		check(b, os.Remove(path))
	}
	b.ReportMetric(resident, "peak-RSS-MB")
	b.ReportMetric(anonymous, "anonymous-MB")
	b.ReportMetric(float64(size)/1e6, "snapshot-MB")
	if anonymous >= 100 {
		b.Errorf("the process held %.0f MB of anonymous memory", anonymous)
	}
}
