package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kubestep/internal/disk"
	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// restoreNote returns a shell script that puts a run's manifests back without kubestep.
func restoreNote(r *model.Record) []byte {
	var note strings.Builder
	fmt.Fprintf(&note, `# To put back the manifests from before run %s without kubestep, run these
# commands as root. After each group, wait until "crictl ps" shows the pod running.
# Never leave a copy in the manifests directory unless its name starts with a dot.
`, r.ID)
	if r.Restore != nil {
		return []byte(note.String() + undoStagedRestore(r))
	}
	for i, step := range slices.Backward(r.Steps) {
		sameFile := func(other *model.StepState) bool { return other.File == step.File }
		if k := step.Kubelet; k.Old.Path != "" {
			fmt.Fprintf(&note, "\n%s\nsystemctl restart kubelet\n", shell.Join("install", r.KeptPath(step, model.KeptKubelet), k.Path))
		}
		if step.File == "" || step.Action == model.ActionNone || slices.ContainsFunc(r.Steps[:i], sameFile) {
			continue
		}
		commands, caution := append(putFilesBack(r, step), putBack(r, step)...), ""
		switch {
		case step.Action == model.ActionRestore:
			commands = append(undoHiding(r, step), commands...)
		case step.Before.Data == nil && step.Component.IsControlPlane():
			caution = fmt.Sprintf("The run added this manifest. Without it, %s stops on this node. To delete it anyway:",
				step.Component)
		case step.Before.Data != nil && (!step.WasUp || step.Repairs):
			caution = fmt.Sprintf("%s did not work with the manifest from before the run. The last one that\n"+
				"is known to have worked, if any, is in %s. To put the other back anyway:",
				step.Component, filepath.Join(r.Dir, "..", "..", "known-good"))
		case step.Component != manifest.Etcd:
		case r.HasStep(func(s *model.StepState) bool { return sameFile(s) && s.Minors() != 0 }):
			caution = "Once every member has run a newer minor of etcd, the older one refuses the data.\n" +
				"The way back is then the snapshot in this directory. Only before that:"
		case model.MovesEtcdData(step):
			caution = "The run moved etcd's data. The old manifest starts etcd on the old directory,\n" +
				"so stop etcd and move the data back first. Only after that:"
		}
		group := strings.Join(commands, "\n")
		if caution != "" {
			group = comment(caution + "\n" + group)
		}
		fmt.Fprintf(&note, "\n%s\n", group)
	}
	return []byte(note.String())
}

// undoStagedRestore returns the commands that give etcd its data, and then the kubelet its manifests.
func undoStagedRestore(r *model.Record) string {
	commands := undoHiding(r, r.StepFor(model.ActionStart))
	for _, step := range r.Steps {
		if step.Action == model.ActionStart && step.Component != manifest.Etcd {
			commands = append(commands, moveUnlessPresent(
				filepath.Join(r.ManifestsDir, model.HiddenName(step.File)), filepath.Join(r.ManifestsDir, step.File)))
		}
	}
	return "\n" + strings.Join(commands, "\n") + "\n"
}

func moveUnlessPresent(from, to string) string {
	return shell.Join("test", "-e", to) + " || " + shell.Join("mv", from, to)
}

func comment(text string) string { return "# " + strings.ReplaceAll(text, "\n", "\n# ") }

// putFilesBack returns the commands that give a step's pod the other files that it worked with.
func putFilesBack(r *model.Record, step *model.StepState) (commands []string) {
	for i, file := range step.Files {
		if before, _ := r.FilePaths(step, i); file.Before != nil {
			aside := BesidePath(r, file.Path)
			commands = append(commands,
				shell.Join("test", "-e", aside)+" || "+shell.Join("install", "-m", "600", file.Path, aside),
				shell.Join("cp", before, file.Path))
		}
	}
	return commands
}

// BesidePath returns where a run keeps the operator's version of a file that it replaces.
func BesidePath(r *model.Record, path string) string {
	dir, name := filepath.Split(path)
	if disk.SameFile(dir, r.ManifestsDir) {
		name = "." + name // or the kubelet would read it
	}
	return filepath.Join(dir, name+".kubestep-"+r.ID)
}

// putBack returns the commands that make a step's manifest what it was before.
func putBack(r *model.Record, step *model.StepState) []string {
	live := filepath.Join(r.ManifestsDir, step.File)
	if step.Before.Data == nil {
		return []string{shell.Join("rm", live)}
	}
	if target, err := filepath.EvalSymlinks(live); err == nil {
		live = target
	}
	temp := filepath.Join(filepath.Dir(live), ".restore")
	commands := []string{shell.Join("cp", r.BeforePath(step), temp), shell.Join("mv", temp, live)}
	if step.After.Data == nil {
		return commands
	}
	// The first copy carries the mode and owner, which the second leaves as they are.
	return append([]string{shell.Join("cp", "-a", live, temp)}, commands...)
}

// undoHiding returns the commands that give etcd data and a manifest again, if a restore died while it had neither.
func undoHiding(r *model.Record, step *model.StepState) []string {
	paths, _, _ := r.RestorePaths(step) // the plan has refused a manifest that names no data directory
	return []string{
		comment("etcd must not start without data. If the restore got further, the restored data stays,\n" +
			"and the data from before is in " + paths.Old),
		moveUnlessPresent(paths.Old, paths.Live),
		moveUnlessPresent(paths.HiddenManifest, filepath.Join(r.ManifestsDir, step.File)),
	}
}
