// Package cli is kubestep's command line.
//
// A command is a function that returns a *cobra.Command, listed in commands.go.
// Its RunE is app.run around a function that returns an output and an error:
// the output is printed in the chosen format, and the error decides the exit code.
package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"kubestep/cmd/kubestep/report"
	"kubestep/internal/rulebook"
	"kubestep/manifest/lint"
	"kubestep/node/kubelet"
)

// Streams are the process's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// app is one invocation.
type app struct {
	args           []string
	streams        Streams
	stdout, stderr *report.Writer

	// The flags that every command takes.
	manifestsDir string
	stateDir     string
	node         kubelet.Overrides
	format       format
	yes          bool
	skip         []lint.Rule
	verbose      bool

	// started is set once the command line has been understood.
	started bool
	output  output
}

// Run carries out a command line and returns the exit code.
func Run(args []string, streams Streams) int {
	if task, ok := readModuleTask(args); ok {
		return int(task.run(streams.Out))
	}
	a := &app{args: args, streams: streams, stdout: report.NewWriter(streams.Out), stderr: report.NewWriter(streams.Err)}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args when given nil
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)

	cmd, err := root.ExecuteContextC(context.Background())
	if err != nil && !a.started {
		a.format = requestedFormat(args)
		if _, ok := errors.AsType[*exitError](err); !ok {
			err = &exitError{code: exitUsage, err: err, hint: suggestFlag(cmd, err) + "see `" + cmd.CommandPath() + " --help`"}
		}
	}
	if err == nil && !a.started {
		return int(exitOK) // cobra printed help or a completion script
	}
	return int(a.print(err))
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubestep",
		Short: "Upgrade a kubeadm control plane, one proved step at a time",
		Long: `kubestep upgrades the control-plane static pods of a kubeadm node. It lints
before it writes, changes one component at a time, proves that each pod came
back before it touches the next, and undoes a step that fails.`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
	}
	a.format = formatText
	flags := root.PersistentFlags()
	flags.StringVar(&a.manifestsDir, "manifests-dir", "/etc/kubernetes/manifests", "static pod `directory`")
	flags.StringVar(&a.stateDir, "state-dir", "/var/lib/kubestep", "`directory` of history and backups")
	flags.Var(endpointFlag{&a.node.RuntimeEndpoint}, "runtime-endpoint",
		"`socket` of the container runtime, if not the one found in the kubelet's configuration")
	flags.StringVar(&a.node.NodeName, "node-name", "", "this node's `name`, if not the one found in the kubelet's files")
	flags.VarP(&a.format, "output", "o", "`format`: text or json; see the command for more")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before changing anything")
	flags.Var(listFlag[lint.Rule]{&a.skip, parseSkippable}, "skip-check", "do not refuse because of this `rule` (repeatable)")
	flags.BoolVar(&a.verbose, "verbose", false, "print each decision and outside call to standard error")
	root.AddCommand(a.commands()...)
	return root
}

func parseSkippable(text string) (lint.Rule, error) {
	return lint.Rule(text), rulebook.CheckSkippable(lint.Rule(text))
}

// run makes a command's RunE. The command prints text and JSON, and any extra formats.
func (a *app) run(
	do func(cmd *cobra.Command, args []string) (output, error), extra ...format,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if err := a.format.check(extra); err != nil {
			return err
		}
		a.started = true
		if a.verbose {
			logTo(a.streams.Err)
		}
		a.output, err = do(cmd, args)
		return err
	}
}
