package kubeadm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kubestep/internal/labtest"
	"kubestep/manifest"
)

func v(text string) manifest.Version {
	version, err := manifest.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return version
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFind(t *testing.T) {
	path := labtest.Kube(t, "1.33", "kubeadm")
	want := Binary{path, v(labtest.KubeVersion(t, "1.33"))}

	t.Setenv("PATH", t.TempDir())
	if found, err := Find(t.Context()); len(found) > 0 || err != nil {
		t.Errorf("with none on PATH: %v, %v", found, err)
	}
	t.Chdir(filepath.Dir(path))
	if found, err := Find(t.Context(), "kubeadm"); err != nil || found[0] != want {
		t.Errorf("by a relative name: %v, %v", found, err)
	}
	t.Setenv("PATH", filepath.Dir(path))
	if found, err := Find(t.Context()); err != nil || len(found) != 1 || found[0] != want {
		t.Errorf("on PATH: %v, %v", found, err)
	}

	other := filepath.Join(t.TempDir(), "other")
	must(t, os.WriteFile(other, []byte("#!/bin/sh\necho hello\n"), 0o755))
	if _, err := Find(t.Context(), other); err == nil || !strings.Contains(err.Error(), "is not kubeadm") {
		t.Errorf("another program: %v", err)
	}
	if _, err := Find(t.Context(), other+"-missing"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing program: %v", err)
	}
}

func TestPickForFinish(t *testing.T) {
	binaries := []Binary{{"/a", v("1.31.2")}, {"/b", v("1.34.3")}, {"/c", v("1.34.0")}}
	if got, err := PickForFinish(binaries, v("1.34.1")); got.Path != "/b" || err != nil {
		t.Errorf("got %v, %v, want the newest of the minor", got, err)
	}
	for version, want := range map[string]string{
		"1.33.4": "kubeadm 1.33 is needed, but /a is 1.31.2 and /b is 1.34.3",
		"1.31.2": "cannot leave the manifests alone",
	} {
		_, err := PickForFinish(binaries, v(version))
		if unusable, ok := errors.AsType[*UnusableError](err); !ok || !strings.Contains(unusable.Finding().Message, want) {
			t.Errorf("%s: got %v, want %q", version, err, want)
		}
	}
}

func TestSpell(t *testing.T) {
	if got := FormatVersion(v("1.34.0_vendor.1")); got != "v1.34.0+vendor.1" {
		t.Errorf("got %s", got)
	}
}

// With --help, kubeadm parses its flags and lists its phases without touching a cluster.
func TestKubeadmKnowsTheFlagsAndPhases(t *testing.T) {
	for _, release := range labtest.KubeVersions() {
		binary := Binary{labtest.Kube(t, release, "kubeadm"), v(release)}
		o := FinishOptions{Version: binary.Version, Absent: []Addon{CoreDNS, KubeProxy}, Kubeconfig: "k", Patches: "p"}
		apply := o
		apply.Apply = true
		for _, argv := range [][]string{binary.FinishCommand(o), binary.FinishCommand(apply), binary.RenewCertsCommand("k")} {
			help, err := run(t.Context(), append(argv, "--help"))
			must(t, err)
			for _, arg := range argv {
				list, found := strings.CutPrefix(arg, "--skip-phases=")
				for phase := range strings.SplitSeq(list, ",") {
					if line := "\n" + strings.Replace(phase, "addon/", "  /", 1) + " "; found && !strings.Contains(help, line) {
						t.Errorf("%v: kubeadm lists no phase %s", argv, phase)
					}
				}
			}
		}
	}
}

func TestFailureCarriesCommandAndOutput(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeadm")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\necho 'no such cluster' >&2; exit 1\n"), 0o755))
	binary := Binary{path, v("1.34.3")}
	_, err := binary.Finish(t.Context(), FinishOptions{Version: v("1.34.3"), Apply: true})
	if _, ok := errors.AsType[*CommandError](err); !ok || !strings.Contains(err.Error(), "upgrade apply v1.34.3 --yes") || !strings.HasSuffix(err.Error(), "no such cluster") {
		t.Errorf("got %v", err)
	}
	_, err = binary.Finish(t.Context(), FinishOptions{Version: v("1.33.4")})
	if _, ok := errors.AsType[*UnusableError](err); !ok {
		t.Errorf("kubeadm of another minor was run: %v", err)
	}
}
