package cli

import "github.com/spf13/cobra"

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		// one line for each command
		a.statusCommand(),
		a.doctorCommand(),
	}
}
