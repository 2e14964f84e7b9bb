//go:build integration

package kubeadm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kubestep/internal/labtest"
)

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

// With --help, kubeadm parses its flags and lists its phases without touching a cluster.
func TestKubeadmKnowsTheFlagsAndPhases(t *testing.T) {
	for _, release := range labtest.KubeVersions() {
		binary := Binary{labtest.Kube(t, release, "kubeadm"), v(release)}
		o := FinishOptions{Version: binary.Version, ClusterInfoIsPrivate: true, Kubeconfig: "k", Patches: "p"}
		apply := o
		apply.Apply = true
		for _, argv := range [][]string{binary.FinishCommand(o), binary.FinishCommand(apply)} {
			help, err := run(t.Context(), append(argv, "--help"), nil)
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
