package upgrade

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kubestep/internal/shell"
	"kubestep/manifest"
)

const restoreNoteName = "RESTORE.txt"

// restoreNote returns a shell script that puts a run's manifests back without kubestep.
func restoreNote(r *record) []byte {
	var note strings.Builder
	fmt.Fprintf(&note, `# To put back the manifests from before run %s without kubestep, run these
# commands as root. After each group, wait until "crictl ps" shows the pod running.
# Never leave a copy in the manifests directory unless its name starts with a dot.
`, r.ID)
	for i, t := range slices.Backward(r.Tasks) {
		earlier := slices.ContainsFunc(r.Tasks[:i], func(e *task) bool { return e.File == t.File })
		if t.File == "" || t.Action == ActionNone || earlier {
			continue
		}
		live := filepath.Join(r.ManifestsDir, t.File)
		commands := []string{shell.Join("rm", live)}
		if t.Before != nil {
			if target, err := filepath.EvalSymlinks(live); err == nil {
				live = target
			}
			temp := filepath.Join(filepath.Dir(live), ".restore")
			// The first copy carries the mode and owner, which the second leaves as they are.
			commands = []string{shell.Join("cp", "-a", live, temp), shell.Join("cp", r.backupPath(t, "before"), temp), shell.Join("mv", temp, live)}
		}
		group := strings.Join(commands, "\n")
		if slices.ContainsFunc(r.Tasks, func(e *task) bool { return e.Component == manifest.Etcd && e.File == t.File && e.minors() != 0 }) {
			group = "# Once every member has run a newer minor of etcd, the older one refuses the data.\n" +
				"# The way back is then the snapshot in this directory. Only before that:\n# " + strings.ReplaceAll(group, "\n", "\n# ")
		}
		fmt.Fprintf(&note, "\n%s\n", group)
	}
	return []byte(note.String())
}
