package cli

import "github.com/spf13/cobra"

//go:generate go test -run ^TestReferencesAreCurrent$ . -rewrite-references

// Commands is the tree of commands and flags, for reading and not for running.
// Man pages, completions, the references and the Ansible module's parameters all come from it.
func Commands() *cobra.Command { return new(app).rootCommand() }

// runnable lists the commands under parent that do something, in the order of the help.
func runnable(parent *cobra.Command) []*cobra.Command {
	var all []*cobra.Command
	for _, cmd := range parent.Commands() {
		onlyGroups := cmd.HasAvailableSubCommands() && cmd.Use == cmd.Name() // as etcd does, unlike "history [RUN]"
		if cmd.IsAvailableCommand() && cmd.Runnable() && !onlyGroups {
			all = append(all, cmd)
		}
		all = append(all, runnable(cmd)...)
	}
	return all
}

// commandName is what follows "kubestep" on a command line, such as "etcd snapshot".
func commandName(cmd *cobra.Command) string { return cmd.CommandPath()[len(cmd.Root().Name())+1:] }
