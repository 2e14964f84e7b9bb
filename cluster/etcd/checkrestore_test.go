package etcd

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCheckRestore(t *testing.T) {
	one, three := clusterOf("3.6.0", "stopped"), clusterOf("3.6.0", "stopped", "silent", "silent")
	const foreign, several = "error etcd-snapshot-foreign", "error etcd-restore-several-members"
	for _, test := range []struct {
		name   string
		change func(*Info, *Target)
		want   []string
	}{
		{"its own", func(*Info, *Target) {}, nil},
		{"another CA at the same address", func(i *Info, _ *Target) { i.Authorities = []Authority{"other"} }, []string{foreign}},
		{"not Kubernetes", func(i *Info, _ *Target) { i.Kubernetes = false }, []string{foreign}},
		{"encrypted", func(i *Info, _ *Target) { i.Authorities = nil }, []string{"warning etcd-snapshot-foreign"}},
		{"encrypted, from elsewhere", func(i *Info, _ *Target) { i.Authorities, i.Members = nil, three.Members[1:2] }, []string{foreign}},
		{"renamed node", func(_ *Info, t *Target) { t.Member.Name = "new" }, []string{"warning etcd-snapshot-foreign"}},
		{"three members", func(_ *Info, t *Target) { t.Cluster = three }, []string{several}},
		{"shrunk since", func(i *Info, _ *Target) { i.Members = three.Members }, nil},
		{"first of three, data lost", func(i *Info, t *Target) { i.Members, t.Cluster.Source = three.Members, FromManifest }, []string{several}},
		{"only member, data lost", func(_ *Info, t *Target) { t.Cluster.Source = FromManifest }, nil},
		{"members unknown", func(_ *Info, t *Target) { t.Cluster = Cluster{} }, []string{"error etcd-unreachable"}},
		{"next minor", func(_ *Info, t *Target) { t.Version = v("3.7.4") }, nil},
		{"older minor", func(_ *Info, t *Target) { t.Version = v("3.5.32") }, []string{"error etcd-restore-version"}},
		{"two minors on", func(_ *Info, t *Target) { t.Version = v("3.8.0") }, []string{"error etcd-restore-version"}},
		{"no version", func(i *Info, _ *Target) { i.Needs = v("") }, []string{"error etcd-version-unknown"}},
		{"separate log", func(_ *Info, t *Target) { t.Member.WALDir = "/wal" }, []string{"error etcd-restore-wal-dir"}},
		{"alarm", func(i *Info, _ *Target) { i.Alarms = []Alarm{NoSpace} }, []string{"warning etcd-snapshot-alarm"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			info := Info{Path: "/a.db", Needs: v("3.6.0"), Members: one.Members, Kubernetes: true, Authorities: []Authority{"front-proxy", "ca"}}
			target := Target{
				Member:  LocalMember{Name: "cp1", PeerURLs: one.Members[0].PeerURLs, DataDir: "/var/lib/etcd"},
				Cluster: one, Authorities: []Authority{"ca"}, Version: v("3.6.5"),
			}
			test.change(&info, &target)
			findings := CheckRestore(info, target)
			wantFindings(t, findings, test.want...)
			if slices.Contains(test.want, several) && !strings.Contains(findings[0].Hint, "kubestep etcd restore /a.db --stage prepare") {
				t.Errorf("the procedure: %s", findings[0].Hint)
			}
		})
	}
}

func TestAuthorities(t *testing.T) {
	ca, other, dir := newCA(t), newCA(t), t.TempDir()
	writeFile(t, filepath.Join(dir, "ca.crt"), slices.Concat(ca.renewed().pem, other.pem))
	got := must(Authorities(pod(t, "kube-apiserver", []string{"--client-ca-file=/pki/ca.crt"}, map[string]string{"/pki": dir})))
	asJSON := must(json.Marshal(map[string]string{"ca.crt": string(ca.pem)}))
	if want := slices.Concat(authoritiesIn(asJSON), authoritiesIn(other.pem)); len(got) != 2 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err := Authorities(pod(t, "kube-apiserver", nil, nil))
	wantError(t, err, "no --client-ca-file")
}
