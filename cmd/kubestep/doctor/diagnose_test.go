package doctor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/watch"
)

const (
	apiServer = "kube-apiserver"
	manager   = "kube-controller-manager"
	scheduler = "kube-scheduler"
)

// Each finding is expected as "POD STATE RULE[:LINE] [<VICTIM-OF] -> NEXT", with "-" for a missing pod and state.
func TestDiagnose(t *testing.T) {
	const portTaken = `E1225 08:00:00.000000 1 run.go:72] "command failed" err="failed to create listener: failed to listen on 127.0.0.1:10259: listen tcp 127.0.0.1:10259: bind: address already in use"`
	noFile := func(path string) string {
		return `E1225 08:00:00.000000 1 run.go:72] "command failed" err="open ` + path + `: no such file or directory"`
	}
	for _, test := range []struct {
		name  string
		stage func(*testNode)
		want  []string
		// says is part of the findings' text.
		says string
	}{
		{"all is well", func(*testNode) {}, nil, ""},
		{"a comment changes nothing", func(s *testNode) { s.edit(scheduler, "spec:", "spec: # reviewed") }, nil, ""},
		{"an old crash is forgotten", func(s *testNode) { s.crash(scheduler, portTaken); s.run(scheduler) }, nil, ""},

		{"a manifest that does not parse", func(s *testNode) { s.edit(scheduler, "  hostNetwork", "\thostNetwork"); s.stop(scheduler) },
			[]string{"kube-scheduler down manifest-invalid:61 -> kubestep edit kube-scheduler"}, "tab"},
		{"its pod still runs", func(s *testNode) { s.edit(scheduler, "  hostNetwork", "\thostNetwork") },
			[]string{"kube-scheduler different manifest-invalid:61 -> kubestep edit kube-scheduler"}, "still runs"},
		{"a manifest that only the kubelet refuses", func(s *testNode) {
			s.stop(scheduler)
			s.Observed.Events = []watch.Event{{At: s.Now, Cause: watch.Unparsable, File: s.file(scheduler).Path, Text: "Invalid value"}}
		}, []string{"kube-scheduler down manifest-invalid -> kubestep edit kube-scheduler"}, "kubelet: Invalid value"},
		{"a backup that shadows", func(s *testNode) {
			s.write("kube-scheduler.yaml.o ld", string(s.file(scheduler).Data))
			s.edit(scheduler, "v1.34.0", "v1.34.3")
		}, []string{"kube-scheduler different pod-duplicate:7 -> mv -i '/etc/kubernetes/manifests/kube-scheduler.yaml.o ld' /etc/kubernetes"},
			"runs registry.k8s.io/kube-scheduler:v1.34.0, not"},
		{"a note among the manifests", func(s *testNode) { s.write("README", "ask before editing") }, nil, ""},
		{"a pod that is being cleared away", func(s *testNode) {
			s.pods["web"] = &watch.Pod{ID: "default/web", Live: true, Containers: []watch.Container{{Exited: true}}}
		}, nil, ""},
		{"a pod that has outlived its manifest", func(s *testNode) {
			s.pods["web"] = &watch.Pod{ID: "default/web", Live: true, Containers: []watch.Container{{ID: "c1", Running: true}}}
		}, []string{"web different pod-stale -> crictl stop c1"}, "runs without a manifest"},
		{"a manifest moved away", func(s *testNode) { s.stop(scheduler); s.remove(scheduler) },
			[]string{"kube-scheduler down manifest-missing -> kubestep history"}, ""},

		{"a flag typo", func(s *testNode) {
			s.edit(scheduler, "--leader-elect=", "--leader-elct=")
			s.crash(scheduler, "Usage:", "      --leader-elect", "Error: unknown flag: --leader-elct")
		}, []string{"kube-scheduler down flag-rejected:17 -> kubestep edit kube-scheduler"}, "log: Error: unknown flag: --leader-elct"},
		{"a flag's value", func(s *testNode) {
			s.crash(scheduler, `Error: invalid argument "yes" for "--leader-elect" flag: strconv.ParseBool: parsing "yes": invalid syntax`)
		}, []string{"kube-scheduler down flag-rejected:17 -> kubestep edit kube-scheduler"}, ""},
		{"a feature gate", func(s *testNode) {
			s.edit(scheduler, "--leader-elect=true", "--feature-gates=Old=true")
			s.crash(scheduler, `Error: invalid argument "Old=true" for "--feature-gates" flag: unrecognized feature gate: Old`)
		}, []string{"kube-scheduler down flag-rejected:17 -> kubestep edit kube-scheduler"}, "the feature gate Old"},
		{"a crash loop without probes, caught while it runs", func(s *testNode) {
			s.write("web.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: web, image: 'web:1'}]}")
			s.crash("web", `E1225 08:00:00.000000       1 run.go:72] "command failed" err="\"x\": unknown flag: --x"`)
			s.run("web")
			s.container("web").Started = s.Now
		}, []string{"web unhealthy flag-rejected -> kubestep edit web"}, `log: "command failed" err=""x": unknown`},
		{"a typo that has been repaired", func(s *testNode) {
			s.edit(scheduler, "--leader-elect=", "--leader-elct=")
			s.crash(scheduler, "Error: unknown flag: --leader-elct")
			s.edit(scheduler, "--leader-elct=", "--leader-elect=")
		}, []string{"kube-scheduler down pod-starting -> kubestep doctor"}, "changed 10s ago"},

		{"a wrong certificate path", func(s *testNode) {
			s.edit(apiServer, "pki/apiserver.crt", "pki/api.crt")
			s.crash(apiServer, noFile("/etc/kubernetes/pki/api.crt"))
		}, []string{"kube-apiserver down file-missing:40 -> kubestep edit kube-apiserver"}, "the node has no /etc/kubernetes/pki/api.crt"},
		{"a path that is not mounted", func(s *testNode) { s.crash(apiServer, noFile("/srv/audit.yaml")) },
			[]string{"kube-apiserver down file-missing -> kubestep edit kube-apiserver"}, "no volume"},
		{"a file that is back", func(s *testNode) {
			s.Host = fstest.MapFS{"etc/kubernetes/pki/apiserver.crt": {}}
			s.crash(apiServer, noFile("/etc/kubernetes/pki/apiserver.crt"))
		}, []string{"kube-apiserver down file-missing:40 -> kubestep restart kube-apiserver"}, "back-off"},
		{"a missing file that was not fatal", func(s *testNode) {
			s.crash(manager, "W1225 probe.go:1] open /usr/libexec/plugins: no such file or directory", "panic: nil map", "goroutine 1")
		}, []string{"kube-controller-manager down pod-crashed -> tail -n 50 /logs/kube-controller-manager"}, "log: panic: nil map"},

		{"an expired certificate, and its victim", func(s *testNode) {
			s.Certificates = []cluster.Certificate{{File: "admin.conf", Expires: s.Now.Add(-time.Hour)}, {File: "pki/apiserver.crt", Expires: s.Now.Add(-time.Hour)}}
			s.APIErr = errors.New("x509: certificate has expired")
			s.crash(manager, "leaderelection lost")
		}, []string{
			"kube-apiserver running certs-expired:40 -> kubestep certs renew",
			"kube-controller-manager down apiserver-down <kube-apiserver -> kubestep certs renew",
			"- - certs-expired -> ",
		}, "/etc/kubernetes/pki/apiserver.crt expired at"},
		{"a certificate that is about to expire", func(s *testNode) {
			s.Certificates = []cluster.Certificate{{File: "pki/apiserver.crt", Expires: s.Now.Add(time.Hour)}}
		}, nil, ""},

		{"a missing image", func(s *testNode) {
			s.edit(scheduler, "v1.34.0", "v1.34.99")
			s.stop(scheduler)
			s.event(scheduler, watch.PullFailed, "not found", s.Now)
		}, []string{"kube-scheduler down image-missing:18 -> crictl pull registry.k8s.io/kube-scheduler:v1.34.99"}, "kubelet: not found"},
		{"a volume that cannot be mounted", func(s *testNode) {
			s.stop(scheduler)
			event, _ := watch.ParseEvent(s.Now, `Error: MountVolume.SetUp failed for volume "x" pod "kube-scheduler-cp1" (UID: "1") : hostPath type check failed`, "cp1")
			s.Observed.Events = []watch.Event{event}
		}, []string{"kube-scheduler down pod-refused -> kubestep edit kube-scheduler"}, "type check failed"},
		{"a event about an earlier manifest", func(s *testNode) {
			s.stop(scheduler)
			s.event(scheduler, watch.MountFailed, "type check failed", s.Now.AddDate(-1, 0, 0))
		}, []string{"kube-scheduler down pod-refused -> journalctl -u kubelet -n 50 --grep kube-scheduler"}, "does not say why"},

		{"a port in use", func(s *testNode) {
			s.crash(scheduler, portTaken)
			s.Listeners = map[string][]string{"127.0.0.1:10259": {"nginx (pid 7)"}}
		}, []string{"kube-scheduler down port-in-use -> ss -ltnp 'sport = :10259'"}, "held by nginx (pid 7)"},
		{"a port that is free again", func(s *testNode) { s.crash(scheduler, portTaken) },
			[]string{"kube-scheduler down port-in-use -> kubestep restart kube-scheduler"}, ""},

		{"etcd down, and the pods that depend on it", func(s *testNode) {
			s.edit("etcd", "--snapshot-count", "--snapshot-cuont")
			s.crash("etcd", "flag provided but not defined: -snapshot-cuont", "Usage:", "", "  etcd [flags]", "    Start an etcd server.")
			s.container(apiServer).ProbeErr = "[-]etcd failed"
			s.crash(scheduler, "leaderelection lost")
			s.APIErr = errors.New("timeout")
		}, []string{
			"etcd down flag-rejected:31 -> kubestep edit etcd",
			"kube-apiserver unhealthy etcd-down <etcd -> kubestep edit etcd",
			"kube-scheduler down apiserver-down <kube-apiserver -> kubestep edit etcd",
		}, "[-]etcd failed"},
		{"a fault of its own beside etcd's", func(s *testNode) { s.crash("etcd", "disk full"); s.crash(apiServer, "Error: unknown flag: --x") },
			[]string{"etcd down pod-crashed -> tail -n 50 /logs/etcd", "kube-apiserver down flag-rejected -> kubestep edit kube-apiserver"}, ""},
		{"no quorum", func(s *testNode) {
			s.Etcd.Members = []etcd.Member{{Name: "cp1", Health: etcd.Answering}, {Name: "cp2", Health: etcd.Silent, Problem: "refused"}}
			s.container("etcd").ProbeErr = "503"
			s.crash(apiServer, "context deadline exceeded")
		}, []string{"etcd unhealthy etcd-down -> kubestep doctor", "kube-apiserver down etcd-down <etcd -> kubestep doctor"}, "member cp2: refused"},
		{"an external etcd that is down", func(s *testNode) {
			s.stop("etcd")
			s.remove("etcd")
			s.edit(apiServer, "https://127.0.0.1:2379", "https://etcd.example:2379")
			s.Etcd = &etcd.Cluster{Problem: "no route to host"}
			s.crash(apiServer, "context deadline exceeded")
		}, []string{"kube-apiserver down etcd-down <etcd -> kubestep status"}, "no route to host"},
		{"an alarm", func(s *testNode) { s.Etcd.Members[0].Alarms = []etcd.Alarm{etcd.NoSpace} }, []string{"- - etcd-unhealthy -> "}, "NOSPACE"},

		{"a stopped kubelet", func(s *testNode) {
			s.Kubelet.Down = "kubelet.service is inactive"
			s.edit(scheduler, "v1.34.0", "v1.34.3")
		}, []string{"- - kubelet-down -> systemctl start kubelet", "kube-scheduler different kubelet-down <kubelet -> systemctl start kubelet"}, ""},
		{"a kubelet that exits", func(s *testNode) {
			s.Kubelet = Kubelet{Down: "restarting", Log: []string{`"command failed" err="swap is on"`, "Main process exited", "Failed", "Scheduled restart"}}
		}, []string{"- - kubelet-down -> journalctl -u kubelet -n 50"}, "swap is on"},
		{"a stopped runtime, and the kubelet its victim", func(s *testNode) {
			s.Observed = watch.Observation{Err: "connection refused"}
			s.Kubelet = Kubelet{Down: "restarting", Log: []string{`"command failed" err="validate service connection"`}}
		}, []string{"- - runtime-down -> systemctl restart crio", "- - kubelet-down <runtime -> systemctl restart crio"}, ""},
		{"a kubelet waiting for its first sync", func(s *testNode) {
			s.Kubelet.AwaitingSync = true
			s.edit(scheduler, "--leader-elect=true", "--v=2")
		}, []string{"- - kubelet-awaiting-sync -> ", "kube-scheduler different kubelet-awaiting-sync <kubelet -> crictl stop kube-scheduler-1"}, "other arguments"},
		{"a tag that has moved", func(s *testNode) { s.ImageIDs[s.file(scheduler).Image()] = "newer" },
			[]string{"kube-scheduler different pod-stale -> kubestep restart kube-scheduler"}, "an earlier image"},

		{"no leader", func(s *testNode) {
			s.Leaderless = map[manifest.Component]cluster.Leader{manifest.Scheduler: {}}
			s.Logs[s.container(scheduler).ID] = []string{"leaderelection.go:436] leases is forbidden", "other"}
		}, []string{"kube-scheduler running leader-missing -> tail -n 50 /logs/kube-scheduler"}, "leases is forbidden"},
		{"failing probes", func(s *testNode) { s.container(apiServer).ProbeErr = "401" },
			[]string{"kube-apiserver unhealthy pod-unhealthy -> tail -n 50 /logs/kube-apiserver"}, "401"},
		{"failing probes just after a start", func(s *testNode) { s.container(apiServer).ProbeErr, s.container(apiServer).Started = "refused", s.Now },
			[]string{"kube-apiserver unhealthy pod-starting -> kubestep doctor"}, ""},
		{"credentials that do not work", func(s *testNode) { s.APIErr = errors.New("Unauthorized") }, []string{"- - cluster-unreachable -> "}, "leaders were not checked"},
		{"what lint knows of a crash", func(s *testNode) {
			s.crash(scheduler, "invalid configuration")
			s.Lint = []lint.Finding{{Rule: "some-rule", Severity: lint.Error, File: "kube-scheduler.yaml", Line: 3}}
		}, []string{"kube-scheduler down some-rule:3 -> kubestep edit kube-scheduler"}, "log: invalid configuration"},
		{"what lint knows of the next restart", func(s *testNode) {
			s.Lint = []lint.Finding{{Rule: "some-rule", Severity: lint.Error, File: "kube-scheduler.yaml", Line: 3}}
		}, []string{"- - some-rule:3 -> "}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newTestNode(t)
			test.stage(s)
			pods, findings := Diagnose(s.facts())
			var got []string
			for _, f := range findings {
				got = append(got, summary(pods, f))
			}
			if diff := cmp.Diff(test.want, got); diff != "" || !strings.Contains(fmt.Sprint(findings), test.says) {
				t.Errorf("%s\nwant %q in %+v", diff, test.says, findings)
			}
			for _, pod := range pods {
				if pod.State != Running && pod.Cause == "" {
					t.Errorf("%+v has no cause", pod)
				}
			}
		})
	}
}

func summary(pods []Pod, f Finding) string {
	text := "- - " + string(f.Rule)
	for _, pod := range pods {
		if pod.Name == f.Pod {
			text = fmt.Sprint(pod.Name, " ", pod.State, " ", pod.Cause)
		}
	}
	if f.Line > 0 {
		text += fmt.Sprint(":", f.Line)
	}
	if f.CausedBy != "" {
		text += " <" + string(f.CausedBy)
	}
	return text + " -> " + f.Next
}
