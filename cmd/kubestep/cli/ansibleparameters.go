package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The parameters that are not flags. The second cannot be "args", which Ansible keeps for itself.
const (
	commandParameter   = "command"
	argumentsParameter = "arguments"
	defaultCommand     = "upgrade"
)

// moduleCommands are all but the one that needs a person at a terminal.
func moduleCommands() []*cobra.Command {
	return slices.DeleteFunc(runnable(Commands()), func(cmd *cobra.Command) bool { return cmd.Name() == "edit" })
}

// moduleFlags maps a command's parameters to their flags.
func moduleFlags(cmd *cobra.Command) map[string]*pflag.Flag {
	// Ansible deletes the binary when the task ends, so no run may outlive it.
	withheld := []string{"help", "output", "yes", "detach"}
	flags := map[string]*pflag.Flag{}
	add := func(flag *pflag.Flag) {
		if !flag.Hidden && !slices.Contains(withheld, flag.Name) {
			flags[strings.ReplaceAll(flag.Name, "-", "_")] = flag
		}
	}
	cmd.InheritedFlags().VisitAll(add)
	cmd.LocalFlags().VisitAll(add)
	return flags
}

func isSwitch(flag *pflag.Flag) bool { return flag.Value.Type() == "bool" }

func isRepeatable(flag *pflag.Flag) bool {
	_, standard := flag.Value.(pflag.SliceValue)
	return standard || flag.Value.Type() == "list"
}

// commandLine is the task as kubestep's own arguments, so that one parser judges both.
func (task moduleTask) commandLine() ([]string, error) {
	cmd, err := task.command()
	if err != nil {
		return nil, err
	}
	flags := moduleFlags(cmd)
	args := append(strings.Fields(commandName(cmd)), "--output=json", "--yes")
	var positional []string
	for _, name := range slices.Sorted(maps.Keys(task.parameters)) {
		var words []string
		switch value, flag := task.parameters[name], flags[name]; {
		case name == commandParameter:
		case name == argumentsParameter:
			positional, err = parameterList(value)
		case flag != nil:
			words, err = flagWords(flag, value)
		default:
			known := slices.Sorted(maps.Keys(flags))
			return nil, fmt.Errorf("unknown parameter %q: command %s takes %s",
				name, commandName(cmd), strings.Join(known, ", "))
		}
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", name, err)
		}
		args = append(args, words...)
	}
	if task.check {
		args = append(args, checkModeWords(cmd)...)
	}
	return slices.Concat(args, []string{"--"}, positional), nil
}

// checkModeWords come after the task's own flags, and so overrule them. Any command that changes
// a node has --dry-run. What is left are the images of --pull and the files of lint --fix.
func checkModeWords(cmd *cobra.Command) (words []string) {
	if cmd.Flag("dry-run") != nil {
		words = append(words, "--dry-run")
	} else if cmd.Name() == "lint" {
		words = append(words, "--fix=false")
	}
	if cmd.Flag("pull") != nil {
		words = append(words, "--pull=false")
	}
	return words
}

func (task moduleTask) command() (cmd *cobra.Command, err error) {
	name := defaultCommand
	if value, ok := task.parameters[commandParameter]; ok {
		if name, err = parameterText(value); err != nil {
			return nil, fmt.Errorf("parameter %s: %w", commandParameter, err)
		}
	}
	var known []string
	for _, cmd := range moduleCommands() {
		if commandName(cmd) == name {
			return cmd, nil
		}
		known = append(known, commandName(cmd))
	}
	return nil, fmt.Errorf("the module has no command %q, only %s", name, strings.Join(known, ", "))
}

func flagWords(flag *pflag.Flag, value json.RawMessage) ([]string, error) {
	var err error
	texts := make([]string, 1)
	switch {
	case isSwitch(flag):
		texts[0], err = parameterSwitch(value)
	case isRepeatable(flag):
		texts, err = parameterList(value)
	default:
		texts[0], err = parameterText(value)
	}
	for i, text := range texts {
		texts[i] = "--" + flag.Name + "=" + text
	}
	return texts, err
}
