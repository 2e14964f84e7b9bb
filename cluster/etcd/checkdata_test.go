package etcd

import (
	"strings"
	"testing"

	"kubestep/manifest"
)

// readerOf returns a DataReader for directories that hold the given data. Any other directory is empty.
func readerOf(directories map[string]Data) DataReader {
	read := func(m LocalMember) Data {
		data := directories[m.DataDir]
		if m.WALDir != "" { // no test has a log there
			data = Data{}
		}
		data.Dir = m.DataDir
		return data
	}
	return DataReader{ReadData: read, HasData: func(m LocalMember) bool { return read(m).Present }}
}

func TestDataReaderCheck(t *testing.T) {
	on := func(hostPath string, flags ...string) manifest.File {
		return pod(t, "etcd", append(flags, "--data-dir=/data"), map[string]string{"/data": hostPath})
	}
	reader := readerOf(map[string]Data{
		"/running":       {Present: true, ClusterID: 7, MemberID: 1, InUse: true},
		"/link":          {Present: true, ClusterID: 7, MemberID: 1, InUse: true},
		"/stopped":       {Present: true, ClusterID: 7, MemberID: 1, Revision: 100},
		"/copy":          {Present: true, ClusterID: 7, MemberID: 1, Revision: 100},
		"/older":         {Present: true, ClusterID: 7, MemberID: 1, Revision: 99},
		"/newer":         {Present: true, ClusterID: 7, MemberID: 1, Revision: 101},
		"/other-member":  {Present: true, ClusterID: 7, MemberID: 2, Revision: 200},
		"/other-cluster": {Present: true, ClusterID: 8, MemberID: 1, Revision: 200},
	})
	const joins = "--initial-cluster-state=existing"
	var (
		healthy   = Member{ID: 1, Health: Healthy, Revision: 100}
		answering = Member{ID: 1, Health: Answering, Revision: 100}
		stopped   = Member{ID: 1, Health: Stopped}
		unknown   = Member{}
		absent    = manifest.File{}
		broken    = manifest.Parse("etcd.yaml", []byte("\t"))
		noVolume  = pod(t, "etcd", []string{"--data-dir=/data"}, nil)
	)
	for _, test := range []struct {
		name     string
		from, to manifest.File
		local    Member
		refusal  string
	}{
		{"the same directory", on("/running"), on("/running", "--v=2"), healthy, ""},
		{"the same directory, stopped", on("/stopped"), on("/stopped"), stopped, ""},
		{"the same directory, emptied", on("/empty"), on("/empty"), stopped, "/empty holds no etcd data"},
		{"a typo", on("/running"), on("/runing"), healthy, "/runing holds no etcd data"},
		{"a typo on a member that joined", on("/running", joins), on("/runing", joins), healthy, "holds no etcd data"},
		{"a typo on a stopped member that joined", on("/stopped", joins), on("/stoped", joins), stopped, "holds no etcd data"},
		{"a typo in place of a broken manifest", broken, on("/stoped"), unknown, "holds no etcd data"},
		{"a typo while the member answers", absent, on("/runing", joins), answering, "holds no etcd data"},
		{"a log that was not moved", on("/running"), on("/running", "--wal-dir=/data/log"), healthy, "holds no etcd data"},
		{"a member that was added again", on("/empty", joins), on("/empty", joins), stopped, ""},
		{"a lost manifest", absent, on("/stopped"), unknown, ""},
		{"a broken manifest", broken, on("/stopped"), unknown, ""},
		{"the repair of a typo", on("/stoped"), on("/stopped"), stopped, ""},
		{"another path to the running data", on("/running"), on("/link"), healthy, ""},
		{"a copy of stopped data", on("/stopped"), on("/copy"), stopped, ""},
		{"a newer copy of stopped data", on("/stopped"), on("/newer"), stopped, ""},
		{"an older copy of stopped data", on("/stopped"), on("/older"), stopped, "at revision 99, and the member's data is at 100"},
		{"a copy of running data", on("/running"), on("/copy"), healthy, "etcd is still writing"},
		{"a copy, while the member has no quorum", broken, on("/copy"), answering, "etcd is still writing"},
		{"another member's data", on("/stopped"), on("/other-member"), unknown, "the data of another etcd"},
		{"another member's data, with no manifest", absent, on("/other-member"), stopped, "the data of another etcd"},
		{"another cluster's data", on("/stopped"), on("/other-cluster"), stopped, "the data of another etcd"},
		{"a volume that is dropped", on("/running"), noVolume, healthy, "cannot be found from the new manifest"},
		{"a volume that was never there", noVolume, noVolume, healthy, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			findings := reader.Check(test.from, test.to, test.local)
			if test.refusal == "" {
				wantFindings(t, findings)
				return
			}
			wantFindings(t, findings, "error "+string(ruleDataDirectory))
			if len(findings) > 0 && !strings.Contains(findings[0].Message, test.refusal) {
				t.Errorf("got %q, want %q", findings[0].Message, test.refusal)
			}
		})
	}
}
