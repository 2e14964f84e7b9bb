package rehearsal

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/rehearsal/isolation"
)

// podWith returns a pod whose first flag is on line 9.
func podWith(component manifest.Component, flags ...string) Pod {
	text := fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  containers:
  - image: vendor.example/%[1]s:v1.34.3
    command:
    - %[1]s
    - %[2]s
    volumeMounts: [{name: files, mountPath: /files}]
  volumes: [{name: files, hostPath: {path: /files}}]
`, component, strings.Join(flags, "\n    - "))
	return Pod{File: manifest.Parse("/manifests/"+string(component)+".yaml", []byte(text)), Files: map[string][]byte{}}
}

// rehearserOf has every image. Its programs work unless fails says otherwise.
func rehearserOf(fails func(isolation.Program) *isolation.Failure) Rehearser {
	return Rehearser{
		ImageID: func(_ context.Context, image manifest.Image) (string, error) { return string(image), nil },
		Run: func(_ context.Context, spec isolation.Spec, _ *Data) (isolation.Result, error) {
			result := isolation.Result{StartTimes: map[string]time.Duration{}}
			for _, program := range spec.Programs {
				if result.Failure = fails(program); result.Failure != nil {
					result.Failure.Name = program.Name
					break
				}
				result.StartTimes[program.Name] = time.Second
			}
			return result, nil
		},
	}
}

func exitsWith(log string) *isolation.Failure {
	if log == "" {
		return nil
	}
	return &isolation.Failure{Exited: true, Log: strings.Split(log, "\n")}
}

// The logs are in the forms that 1.34 and etcd 3.6 write.
func TestFindings(t *testing.T) {
	const name = "kube-apiserver.yaml"
	server := podWith(manifest.APIServer, "--port=0", "--feature-gates=Known=true,Gone=true", "--enable-admission-plugins=Foo",
		"--oidc-client-id=kubernetes", "--runtime-config=foo/v1=false # kubestep:ignore image-rejects", "--etcd-cafile=/files/ca.crt",
		"--config=/files/config.yaml", "--secure-port=6443", "--feature-gates=GoneThing=true")
	failed := func(err string) string {
		return fmt.Sprintf(`E1225 07:59:11.314614       1 run.go:72] "command failed" err=%q`, err)
	}
	catalog := []lint.Finding{
		{Rule: "flag-removed", Severity: lint.Error, File: name, Line: 9},
		{Rule: "gate-removed", Severity: lint.Error, File: name, Line: 10},
		{Rule: "flag-removed", Severity: lint.Error, File: "other.yaml", Line: 3},
	}
	for title, c := range map[string]struct {
		log      string
		findings []lint.Finding
		want     []string
	}{
		"accepted":      {"", catalog, []string{"info flag-removed 9", "info gate-removed 10", "error flag-removed 3"}},
		"agrees":        {"Error: unknown flag: --port", catalog[:2], []string{"error flag-removed 9", "error gate-removed 10"}},
		"unknown flag":  {"Error: unknown flag: --port", nil, []string{"error image-rejects 9"}},
		"etcd's parser": {"flag provided but not defined: -port\nUsage:\n  etcd [flags]", nil, []string{"error image-rejects 9"}},
		"bad value":     {`Error: invalid argument "0" for "--port" flag: parse error`, nil, []string{"error image-rejects 9"}},
		"JSON log":      {`{"ts":1,"msg":"command failed","err":"unrecognized feature gate: Gone"}`, nil, []string{"error image-rejects 10"}},
		"several": {
			failed(`[oidc-issuer-url and oidc-client-id must be specified together when any oidc-* flags are set, enable-admission-plugins plugin "Foo" is unknown, unknown api groups foo]`),
			nil, []string{"error image-rejects 12", "error image-rejects 11"},
		},
		"configuration": {failed(`strict decoding error: unknown field "x"`), nil, []string{"error image-rejects 15"}},
		"configuration, explained": {
			failed(`strict decoding error: unknown field "x"`),
			[]lint.Finding{{Rule: "config-field", Severity: lint.Error, Component: manifest.APIServer, File: "/config.yaml", Line: 2}}, []string{"error config-field 2"},
		},
		"a file": {failed(`open /files/ca.crt: permission denied`), nil, []string{"error image-rejects 14"}},
		"it gives up": {
			`E1231 11:58:11.314614       1 reflector.go:205] "Failed to watch" err="failed to list *v1beta1.GoneThing: the server could not find the requested resource"` + "\n" +
				strings.Repeat(`E1231 11:58:12.314614       1 controller.go:5] "Unhandled Error" err="namespaces \"kube-system\" not found"`+"\n", 3) +
				`F1231 11:58:41.314614       1 hooks.go:204] PostStartHook "a" failed: not yet ready`, nil, []string{"error image-rejects 17"},
		},
		"names no flag": {"Error: this kube-apiserver image crashes at start", nil, []string{"error image-rejects 6"}},
	} {
		t.Run(title, func(t *testing.T) {
			r := rehearserOf(func(isolation.Program) *isolation.Failure { return exitsWith(c.log) })
			verdict, err := r.Rehearse(t.Context(), Request{Pods: []Pod{server}, Changed: []string{name}})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range verdict.Report(verdict.Disprove(c.findings)) {
				got = append(got, fmt.Sprint(f.Severity, " ", f.Rule, " ", f.Line))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
	if got := (Verdict{}).Disprove(catalog); !slices.Equal(got, catalog) || catalog[0].Severity != lint.Error {
		t.Errorf("a zero verdict returns %v", got)
	}
}

func TestAFailureCountsUnlessThePodThatWorksFailsAlike(t *testing.T) {
	working, changed := podWith(manifest.APIServer, "--v=1"), podWith(manifest.APIServer, "--v=2")
	for _, c := range []struct {
		ofWorking, ofChanged string
		want                 Outcome
	}{
		{"", "", Passed},
		{"", "Error: no", Failed},
		{"Error: dial 10.0.0.1:31001", "Error: dial 10.0.0.1:31002", Inconclusive},
		{"Error: dial 10.0.0.1:31001", "Error: no", Failed},
	} {
		r := rehearserOf(func(p isolation.Program) *isolation.Failure {
			if slices.Contains(p.Command, "--v=1") {
				return exitsWith(c.ofWorking)
			}
			return exitsWith(c.ofChanged)
		})
		got, err := r.Rehearse(t.Context(), Request{Pods: []Pod{changed}, Changed: []string{changed.Name()}, Working: []Pod{working}})
		if err != nil || got.Outcome != c.want {
			t.Errorf("%+v: got %q, %v", c, got.Outcome, err)
		}
	}
}

func TestDataThatOnlyTheOldKMSPluginCouldReadFails(t *testing.T) {
	working := podWith(manifest.APIServer, "--encryption-provider-config=/files/keys")
	working.Files["/files/keys"] = []byte("resources: [{providers: [{kms: {apiVersion: v2, endpoint: 'unix:///files/kms'}}]}]")
	changed := podWith(manifest.APIServer, "--v=1")
	r := rehearserOf(func(isolation.Program) *isolation.Failure { return exitsWith("Error: unable to transform key") })
	got, err := r.Rehearse(t.Context(), Request{Pods: []Pod{changed}, Changed: []string{changed.Name()}, Working: []Pod{working}, Data: &Data{}})
	if err != nil || got.Outcome != Failed {
		t.Errorf("got %q, %v", got.Outcome, err)
	}
}

type passes map[string]bool

func (p passes) Has(checksum string) bool { return p[checksum] }
func (p passes) Add(checksum string)      { p[checksum] = true }

func TestAPassIsRememberedUntilSomethingChanges(t *testing.T) {
	r, known := rehearserOf(func(isolation.Program) *isolation.Failure { return nil }), passes{}
	pod := podWith(manifest.APIServer, "--v=1")
	for name, change := range map[string]func(){
		"nothing yet": func() { pod = podWith(manifest.APIServer, "--v=3") },
		"a flag":      func() { pod = podWith(manifest.APIServer, "--v=2") },
		"a file":      func() { pod.Files["/files/policy"] = []byte("new") },
		"the image": func() {
			r.ImageID = func(context.Context, manifest.Image) (string, error) { return "moved", nil }
		},
	} {
		change()
		for _, want := range []Outcome{Passed, Remembered} {
			got, err := r.Rehearse(t.Context(), Request{Pods: []Pod{pod}, Changed: []string{pod.Name()}, Passes: known})
			if err != nil || got.Outcome != want {
				t.Errorf("after a change of %s: got %q, %v; want %q", name, got.Outcome, err, want)
			}
		}
	}
}
