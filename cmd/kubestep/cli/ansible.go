package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kubestep/cmd/kubestep/report"
)

// moduleTask is the file that Ansible hands to a binary module.
type moduleTask struct {
	parameters  map[string]json.RawMessage
	check, diff bool
	tooLarge    bool
}

const maxTaskSize = 1 << 20

func isCalled(name string) func(*cobra.Command) bool {
	return func(cmd *cobra.Command) bool { return cmd.Name() == name }
}

// readModuleTask recognises a call from Ansible: one argument, a file of JSON with _ansible_* keys.
func readModuleTask(args []string) (task moduleTask, ok bool) {
	if len(args) != 1 {
		return task, false
	}
	if info, err := os.Stat(args[0]); err != nil || !info.Mode().IsRegular() {
		return task, false
	} else if info.Size() > maxTaskSize && !slices.ContainsFunc(Commands().Commands(), isCalled(args[0])) {
		return moduleTask{tooLarge: true}, true
	}
	data, err := os.ReadFile(args[0])
	if err != nil || json.Unmarshal(data, &task.parameters) != nil {
		return task, false
	}
	task.check = string(task.parameters["_ansible_check_mode"]) == "true"
	task.diff = string(task.parameters["_ansible_diff"]) == "true"
	for name, value := range task.parameters {
		internal := strings.HasPrefix(name, "_ansible_")
		if internal || string(value) == "null" {
			delete(task.parameters, name)
		}
		ok = ok || internal
	}
	return task, ok
}

// run answers Ansible. Ansible merges stderr into stdout, so progress is kept for the answer and not printed.
func (task moduleTask) run(w io.Writer) exitCode {
	var result, progress bytes.Buffer
	a := &app{
		streams: Streams{In: strings.NewReader(""), Out: &result, Err: &progress},
		stdout:  report.NewWriter(&result),
		stderr:  report.NewWriter(&progress),
	}
	err := task.execute(a)
	if a.format = formatJSON; a.output == nil {
		a.output = &envelope{}
	}
	a.print(err)

	answer := newModuleAnswer(a.output.common(), task.diff)
	answer.Stderr = progress.String()
	if answer.write(w, result.Bytes()) != nil || answer.Failed {
		return exitUnexpected // not the command's own code: under sshpass, Ansible takes 5 for a wrong password
	}
	return exitOK
}

func (task moduleTask) execute(a *app) (err error) {
	if task.tooLarge {
		return usageErrorf("the task's parameters are over the limit of %d MiB", maxTaskSize>>20)
	}
	if a.args, err = task.commandLine(); err == nil {
		root := a.rootCommand()
		root.SetArgs(a.args)
		err = root.ExecuteContext(context.Background())
	}
	if err != nil && !a.started {
		return &exitError{code: exitUsage, err: err, hint: "see `ansible-doc kubestep.control_plane.kubestep`"}
	}
	return err
}
