package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.planCommand(),
		a.upgradeCommand(),
		a.commitCommand(),
		a.finishCommand(),
		a.kubeletCommand(),
		a.patchesCommand(),
		a.historyCommand(),
		a.rollbackCommand(),
		a.applyCommand(),
		a.editCommand(),
		a.restartCommand(),
		a.etcdCommand(),
		a.certsCommand(),
		a.statusCommand(),
		a.doctorCommand(),
		a.versionCommand(),
		a.lintCommand(),
	}
}

// commandGroup returns a command that only holds others.
func commandGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, cmd := range commands {
		names = append(names, cmd.Name())
	}
	group := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return errors.New("say what to do: " + strings.Join(names, " or "))
	}}
	group.AddCommand(commands...)
	return group
}
