package store

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func runRestoreNote(t *testing.T, r *model.Record) {
	t.Helper()
	if out, err := exec.Command("sh", "-e", r.RestoreNotePath()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestTheRestoreNoteRuns(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's $(here)")
	target, link, added := filepath.Join(dir, "elsewhere"), filepath.Join(dir, "a b.yaml"), filepath.Join(dir, "new.yaml")
	write(t, target, "third")
	check(t, os.Chmod(target, 0o640))
	check(t, os.Symlink("elsewhere", link))
	write(t, added, "")
	r := run(model.OutcomeUnfinished,
		&model.StepState{WasUp: true, Step: model.Step{File: "a b.yaml", Before: holding("first"), After: holding("second")}},
		&model.StepState{WasUp: true, Step: model.Step{File: "a b.yaml", Before: holding("second"), After: holding("third")}},
		&model.StepState{WasUp: true, Step: model.Step{File: "new.yaml", After: holding("new")}},
		swap(manifest.Etcd, "3.5.32", "3.6.12"),
	)
	r.ManifestsDir = dir
	check(t, Store{FS: disk.OS{}, StateDir: filepath.Join(dir, "state")}.Create(r))

	runRestoreNote(t, r)
	info, err := os.Stat(link)
	check(t, err)
	if data := read(t, target); data != "first" || info.Mode() != 0o640 {
		t.Errorf("got %q with mode %v", data, info.Mode())
	}
	if disk.Exists(added) || disk.Exists(filepath.Join(dir, "etcd.yaml")) {
		t.Error("the new pod must be gone, and etcd left alone")
	}
}

func etcdManifest(dataDir, tag string) manifest.File {
	return manifest.Parse("etcd.yaml", fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: etcd, namespace: kube-system}
spec:
  containers:
  - name: etcd
    image: registry.k8s.io/etcd:%s
    command: [etcd, --data-dir=/data]
    volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, hostPath: {path: %q}}]
`, tag, dataDir))
}

func TestTheRestoreNoteLeavesAloneWhatWouldHarmTheControlPlane(t *testing.T) {
	for name, step := range map[string]model.Step{
		"a manifest that the run added": {After: etcdManifest("/old", "3.6.12")},
		"a move of etcd's data":         {Before: etcdManifest("/old", "3.6.12"), After: etcdManifest("/new", "3.6.12")},
	} {
		t.Run(name, func(t *testing.T) {
			step.Component, step.File, step.Action = manifest.Etcd, "etcd.yaml", model.ActionSwap
			r := run(model.OutcomeDone, &model.StepState{Step: step})
			r.ManifestsDir = t.TempDir()
			live := filepath.Join(r.ManifestsDir, step.File)
			write(t, live, string(step.After.Data))
			check(t, newStore(t).Create(r))

			runRestoreNote(t, r)
			if got := read(t, live); got != string(step.After.Data) {
				t.Errorf("the manifest has become:\n%s", got)
			}
		})
	}
}

func TestTheRestoreNoteOfAnInterruptedRestoreStartsEtcdOnData(t *testing.T) {
	for _, test := range []struct {
		died string
		// renames counts how many of the restore's renames were made.
		renames int
		want    string
	}{
		{"before it hid the manifest", 0, "earlier"},
		{"before it moved any data", 1, "earlier"},
		{"between the two renames of data", 2, "earlier"},
		{"after the two renames of data", 3, "restored"},
		{"after it put the manifest back", 4, "restored"},
	} {
		t.Run(test.died, func(t *testing.T) {
			dataDir := filepath.Join(t.TempDir(), "it's $(here)")
			step := &model.StepState{Step: model.Step{
				Component: manifest.Etcd, File: "etcd.yaml", Action: model.ActionRestore,
				Before: etcdManifest(dataDir, "3.6.12"), After: etcdManifest(dataDir, "3.6.5"),
			}}
			r := run(model.OutcomeUnfinished, step)
			r.ManifestsDir, r.Started = t.TempDir(), time.Now()
			paths, _, err := r.RestorePaths(step)
			check(t, err)
			live := filepath.Join(r.ManifestsDir, step.File)
			write(t, live, string(step.Before.Data))
			write(t, filepath.Join(paths.Live, "db"), "earlier")
			check(t, newStore(t).Create(r))

			write(t, filepath.Join(paths.Staged, "db"), "restored")
			renames := [][2]string{
				{live, paths.HiddenManifest}, {paths.Live, paths.Old}, {paths.Staged, paths.Live}, {paths.HiddenManifest, live},
			}
			for _, rename := range renames[:test.renames] {
				check(t, os.Rename(rename[0], rename[1]))
			}
			if test.renames == len(renames) {
				write(t, live, string(step.After.Data))
			}

			for range 2 { // an operator may well run it twice
				runRestoreNote(t, r)
				if got := read(t, filepath.Join(paths.Live, "db")); got != test.want {
					t.Errorf("etcd would start on the %s data, want the %s data", got, test.want)
				}
				if got := read(t, live); got != string(step.Before.Data) || disk.Exists(paths.HiddenManifest) {
					t.Errorf("the hidden manifest is still there, or the visible one is not as before:\n%s", got)
				}
				if test.want == "restored" && read(t, filepath.Join(paths.Old, "db")) != "earlier" {
					t.Error("the earlier data was not kept")
				}
			}
		})
	}
}
