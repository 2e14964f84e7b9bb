package rehearsal

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/node/rehearsal/isolation"
)

var thisNode = Node{Name: "cp1", IP: "10.0.0.1", Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}

func TestFlagsLeadToNothingOutside(t *testing.T) {
	etcd := podWith(manifest.Etcd, "--name=cp1", "--initial-advertise-peer-urls=https://10.0.0.1:2380",
		"--initial-cluster", "cp1=https://10.0.0.1:2380,cp2=https://10.0.0.2:2380", "--initial-cluster-state=existing")
	server := func(servers string) Pod { return podWith(manifest.APIServer, "--etcd-servers="+servers) }
	for name, c := range map[string]struct {
		pods []Pod
		want string
	}{
		"a member that joined": {[]Pod{etcd}, "--initial-cluster=cp1=https://10.0.0.1:2380"},
		"every member":         {[]Pod{etcd, server("https://10.0.0.2:2379,https://10.0.0.1:2379")}, "--etcd-servers=https://10.0.0.1:2379"},
		"a wrong port stays":   {[]Pod{etcd, server("https://127.0.0.1:2479")}, "--etcd-servers=https://127.0.0.1:2479"},
		"external etcd":        {[]Pod{server("https://10.0.0.2:2379")}, "--etcd-servers=" + isolation.SubstituteEtcd},
		"etcd as a service":    {[]Pod{server("https://127.0.0.1:2379")}, "--etcd-servers=" + isolation.SubstituteEtcd},
	} {
		programs := newSetup(c.pods, thisNode, manifest.File{}).Programs
		command := programs[len(programs)-1].Command
		if text := strings.Join(command, " "); !slices.Contains(command, c.want) || strings.Contains(text, "10.0.0.2") || strings.Contains(text, "existing") {
			t.Errorf("%s: got %q, want %s", name, command, c.want)
		}
	}
}

func TestAKubeconfigIsChangedOnlyIfItLeadsThroughALoadBalancer(t *testing.T) {
	for server, want := range map[string]string{
		"https://10.0.0.1:6443":   "https://10.0.0.1:6443",
		"https://127.0.0.2:6443":  "https://127.0.0.1:6443",
		"https://10.0.0.9:6443":   "https://127.0.0.1:6443",
		"https://api.example:443": "https://127.0.0.1:6443",
	} {
		scheduler := podWith(manifest.Scheduler, "--kubeconfig=/files/config")
		scheduler.Files["/files/config"] = []byte("{apiVersion: v1, kind: Config, clusters: [{name: a, cluster: {server: '" + server + "'}}]}")
		s := newSetup([]Pod{scheduler, podWith(manifest.APIServer, "--v=1")}, thisNode, podWith(manifest.APIServer, "--bind-address=10.0.0.1").File)
		if got := string(s.Programs[1].Files["/files/config"]); !strings.Contains(got, want) || (server == want) != (len(s.notRehearsed) == 0) {
			t.Errorf("%s became\n%s\nwith the notes %v", server, got, s.notRehearsed)
		}
	}
}

func TestACommandLineThatIsKnownOnlyAtRunTimeIsNotRehearsed(t *testing.T) {
	s := newSetup([]Pod{podWith(manifest.APIServer, "--v=1\n    - $(FLAG)\n    env: [{name: FLAG, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]"),
		podWith(manifest.Scheduler, "--v=1")}, thisNode, manifest.File{})
	if len(s.Programs) != 0 || len(s.notRehearsed) != 2 {
		t.Errorf("got %+v", s)
	}
}
