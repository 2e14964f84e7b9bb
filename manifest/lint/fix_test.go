package lint_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
)

func TestFix(t *testing.T) {
	const same = "same"
	for _, c := range []struct{ sample, to, before, after string }{
		{apiSample, "1.33.4", "--cloud-provider=external # ours | --cloud-config=/etc/kubernetes/pki/cloud", ""},
		{apiSample, "1.33.4", "--cloud-provider | external | --profiling=false", "--profiling=false"},
		{apiSample, "1.33.4", "--cloud-provider=aws | --cloud-config=/etc/kubernetes/pki/cloud", same},
		{apiSample, "1.33.4", "--cloud-provider=external # kubestep:ignore flag-removed", same},
		{apiSample, "1.34.3", "--insecure-port=0", ""},
		{apiSample, "1.34.3", "--insecure-port=8080", same},
		{apiSample, "1.34.3", "--audit-log-maxag=3", same},
		{apiSample, "1.34.3", "'--feature-gates=ValidatingAdmissionPolicy=true,APIServerIdentity=true' # why", "'--feature-gates=APIServerIdentity=true' # why"},
		{apiSample, "1.34.3", "--feature-gates=ValidatingAdmissionPolicy=true,PodSecurity=true", ""},
		{apiSample, "1.34.3", "--feature-gates=ValidatingAdmissionPolicy=false", same},
		{apiSample, "1.34.3", "--feature-gates=APIServerTracing=false", same},
		{apiSample, "1.34.3", "--disable-admission-plugins=PersistentVolumeLabel,Priority", "--disable-admission-plugins=Priority"},
		{apiSample, "1.34.3", "--enable-admission-plugins=PodSecurityPolicy,SecurityContextDeny", same},
		{apiSample, "1.34.3", "--runtime-config=networking.k8s.io/v1alpha1=false", ""},
		{apiSample, "1.34.3", "--runtime-config=networking.k8s.io/v1alpha1=true", same},
		{"kubeadm-1.29/etcd.yaml", "3.5.32", "--experimental-memory-mlock", same},
		{"kubeadm-1.34/etcd.yaml", "3.6.5", "--enable-v2=false | --proxy=off", ""},
		{"kubeadm-1.29/etcd.yaml", "3.5.32", "--compaction-batch-limit=5", "--experimental-compaction-batch-limit=5"},
		{"kubeadm-1.29/etcd.yaml", "3.5.32", "--feature-gates=CompactHashCheck=true", "--experimental-compact-hash-check-enabled=true"},
		{"kubeadm-1.29/etcd.yaml", "3.5.32", "--feature-gates=CompactHashCheck=true,LeaseCheckpoint=true", same},
		{"kubeadm-1.34/etcd.yaml", "3.6.5", "--enable-v2=true", same},
		{"kubeadm-1.34/etcd.yaml", "3.7.4", "--experimental-compaction-batch-limit | '5'", "--compaction-batch-limit | '5'"},
		{"kubeadm-1.34/etcd.yaml", "3.6.5", "--experimental-initial-corrupt-check", ""},
		{"kubeadm-1.34/etcd.yaml", "3.6.5", "--experimental-initial-corrupt-check=false", same},
	} {
		t.Run(c.before, func(t *testing.T) {
			with := func(flags string) manifest.File {
				if flags == "" {
					return edited(t, c.sample)
				}
				return edited(t, c.sample, "    image:", "    - "+strings.ReplaceAll(flags, " | ", "\n    - ")+"\n    image:")
			}
			want := with(c.before)
			if c.after != same {
				want = with(c.after)
			}
			fixed, made, err := lint.Fix(with(c.before), lint.Options{Kubernetes: version(t, c.to), Etcd: version(t, c.to)})
			if diff := mask.Diff("file", want.Data, fixed.Data); err != nil || diff != "" || (len(made) == 0) != (c.after == same) {
				t.Errorf("error %v, fixes %v, difference from what was wanted:\n%s", err, made, diff)
			}
		})
	}
}

func TestFixCarriesKubeadmsEtcdTo37(t *testing.T) {
	opts := lint.Options{Etcd: version(t, "3.7.4")}
	const limit = "    - --snapshot-count"
	fixed, made, err := lint.Fix(edited(t, etcdSample, limit, "    - --experimental-compact-hash-check-enabled\n"+limit), opts)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, made, "info flag-removed: :20:7\ninfo flag-removed: :21:7\ninfo flag-removed: :33:7")
	want := edited(t, etcdSample,
		"--experimental-initial-corrupt-check=true", "--feature-gates=InitialCorruptCheck=true,CompactHashCheck=true", "--experimental-watch", "--watch")
	if diff := mask.Diff("etcd.yaml", want.Data, fixed.Data); diff != "" {
		t.Error(diff)
	}
	expect(t, check(fixed, opts), "")
}

// Whatever the file, Check must point inside it, and Fix must settle in one go and break nothing.
func FuzzCheckAndFix(f *testing.F) {
	paths, _ := filepath.Glob(samples + "edited/*")
	for _, path := range append(paths, samples+etcdSample) {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(`{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"command":["etcd","--enable-v2=false","--proxy","off"]}]}}`))
	f.Add([]byte("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - command: &c [kube-apiserver, --insecure-port=0, 1]\n    args: *c\n"))
	f.Fuzz(func(t *testing.T, data []byte) { checkAndFix(t, manifest.Parse("pod.yaml", data)) })
}

func FuzzFlags(f *testing.F) {
	for _, c := range labCases {
		flags, _, _ := strings.Cut(c.flags, "\n")
		f.Add(string(c.component), flags)
	}
	f.Fuzz(func(t *testing.T, component, flags string) {
		checkAndFix(t, flagCase{component: manifest.Component(component), version: "1.0.0"}.manifest(t, "/files", strings.Split(flags, " | ")))
	})
}

func checkAndFix(t *testing.T, file manifest.File) {
	opts := lint.Options{Kubernetes: version(t, "1.34.3"), Etcd: version(t, "3.7.4")}
	before := check(file, opts)
	for _, f := range before {
		if f.Line < 0 || f.Line > len(file.Data)+1 || f.Message == "" {
			t.Errorf("malformed: %+v", f)
		}
	}
	if file.Err != nil && !lint.HasError(before) {
		t.Errorf("no error for a file that cannot be parsed: %v", file.Err)
	}
	fixed, made, err := lint.Fix(file, opts)
	if err != nil || len(made) == 0 {
		return
	}
	if _, again, _ := lint.Fix(fixed, opts); len(again) > 0 {
		t.Errorf("a second run fixed more: %v", again)
	}
	if after := check(fixed, opts); lint.HasError(after) && !lint.HasError(before) {
		t.Errorf("the fix caused errors: %v", after)
	}
}
