package cli

import "github.com/spf13/cobra"

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.planCommand(),
		a.upgradeCommand(),
		a.finishCommand(),
		a.historyCommand(),
		a.rollbackCommand(),
		a.applyCommand(),
		a.editCommand(),
		a.restartCommand(),
		a.etcdCommand(),
		a.statusCommand(),
		a.doctorCommand(),
		a.versionCommand(),
		a.lintCommand(),
	}
}
