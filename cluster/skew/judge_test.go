package skew

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kubestep/manifest"
)

var shortNames = map[string]manifest.Component{
	"api": manifest.APIServer, "kcm": manifest.ControllerManager, "sched": manifest.Scheduler, "ccm": CloudControllerManager,
	"kubelet": Kubelet, "proxy": KubeProxy, "kubectl": Kubectl, "etcd": manifest.Etcd,
}

// parse reads members such as "api@a=34", "api@b=?", "api@c=34/33" (emulating) and "kcm@a=33!" (LocalOnly).
func parse(text string) Cluster {
	var c Cluster
	for item := range strings.FieldsSeq(text) {
		item, localOnly := strings.CutSuffix(item, "!")
		who, versions, _ := strings.Cut(item, "=")
		component, node, _ := strings.Cut(who, "@")
		own, emulated, _ := strings.Cut(versions, "/")
		c.Members = append(c.Members, Member{shortNames[component], node, minor(own), minor(emulated), localOnly})
	}
	return c
}

func minor(text string) manifest.Version {
	version, _ := manifest.ParseVersion("1." + text + ".0")
	return version
}

func TestJudge(t *testing.T) {
	for _, test := range []struct {
		name, cluster string
		lag           *int
		want          []string
	}{
		{"one version", "api@a=34 kcm@a=34 kubelet@a=34 kubectl=34 etcd@a=6", nil,
			[]string{"1.34-1.35 ok", "1.33-1.34 ok", "1.31-1.34 ok", "1.33-1.35 ok"}},
		{"a controller is never ahead", "api@a=33 kcm@a=34 sched@a=34 ccm@a=34", nil,
			[]string{"any ok", "1.32-1.33 too-new", "1.32-1.33 too-new", "1.32-1.33 too-new"}},
		{"a controller two behind", "api@a=34 sched@a=32", nil, []string{"any ok", "1.33-1.34 too-old"}},
		{"the oldest kubelet holds the API server back", "api@a=34 kubelet@w=31 proxy@w=30", nil,
			[]string{"1.31-1.34 ok", "1.31-1.34 ok", "1.31-1.34 too-old"}},
		{"both API servers bind a kubelet", "api@a=34 api@b=33 kubelet@a=34 kubelet@w=30", nil,
			[]string{"1.34 ok", "1.33 ok", "1.31-1.33 too-new", "1.31-1.33 too-old"}},
		{"a load balancer reaches the older API server", "api@a=34 api@b=33 kcm@a=34! sched@a=34", nil,
			[]string{"1.34 ok", "1.33-1.35 ok", "1.33-1.34 ok", "1.33 too-new"}},
		{"API servers two apart", "api@a=34 api@b=32 sched@a=33", nil,
			[]string{"1.31-1.33 too-new", "1.33-1.35 too-old", "none too-new"}},
		{"kubelets before 1.25 lag by two", "api@a=27 kubelet@w=24", nil, []string{"any ok", "1.25-1.27 too-old"}},
		{"kubelets from 1.25 lag by three", "api@a=28 kubelet@w=25", nil, []string{"1.25-1.28 ok", "1.25-1.28 ok"}},
		{"a tighter limit", "api@a=34 kubelet@w=32", new(1), []string{"any ok", "1.33-1.34 too-old"}},
		{"no looser limit", "api@a=34 kubelet@w=30", new(9), []string{"any ok", "1.31-1.34 too-old"}},
		{"the emulated version counts", "api@a=34/33 kcm@a=34/33 sched@a=34", nil,
			[]string{"1.33-1.34 ok", "1.32-1.33 ok", "1.32-1.33 too-new"}},
		{"an unknown API server", "api@a=34 api@b=? kubelet@a=34 kubelet@w=30", nil,
			[]string{"1.34-1.37 unknown", "1.33-1.35 unknown", "1.31-1.34 unknown", "1.31-1.34 too-old"}},
		{"no API server", "kubelet@w=34", nil, []string{"any unknown"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := parse(test.cluster)
			c.MaxKubeletLag = test.lag
			var got []string
			for _, s := range c.Judge() {
				got = append(got, fmt.Sprint(s.Allowed, " ", s.Verdict))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestUnchecked(t *testing.T) {
	for cluster, want := range map[string]string{
		"api@a=34 kubelet@w=?": "",
		"api@a=34 api@b=?":     "skew cannot be checked: the version of kube-apiserver on b is not known",
		"kubelet@w=34":         "skew cannot be checked: no API server was found",
	} {
		got := ""
		for _, f := range parse(cluster).Unchecked() {
			got += f.Message
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", cluster, got, want)
		}
	}
}

func TestEndOfLife(t *testing.T) {
	for _, test := range []struct {
		minor, now, lastDay string
		ended               bool
	}{
		{"34", "2026-10-27 23:59:59", "2026-10-27", false},
		{"34", "2026-10-28 00:00:00", "2026-10-27", true},
		{"29", "2026-01-01 00:00:00", "0001-01-01", true},
		{"99", "2030-01-01 00:00:00", "0001-01-01", false},
		{"?", "2030-01-01 00:00:00", "0001-01-01", false},
	} {
		now, err := time.Parse(time.DateTime, test.now)
		if err != nil {
			t.Fatal(err)
		}
		if lastDay, ended := EndOfLife(minor(test.minor), now); lastDay.Format(time.DateOnly) != test.lastDay || ended != test.ended {
			t.Errorf("%+v: got %v, %v", test, lastDay, ended)
		}
	}
}
