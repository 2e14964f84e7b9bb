package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func commandReference(*testing.T) string {
	var page strings.Builder
	root := Commands()
	page.WriteString("\n## Commands\n\n| Command | Job |\n|---|---|\n")
	for _, cmd := range runnable(root) {
		name := commandName(cmd)
		page.WriteString(tableRow(fmt.Sprintf("[`%s`](#%s)", name, strings.ReplaceAll(name, " ", "-")), cmd.Short))
	}
	page.WriteString("\nEvery command takes these flags:\n" + flagTable(root.PersistentFlags()))
	shared := &cobra.Command{}
	new(changeFlags).addTo(shared)
	page.WriteString("\n### Flags of a change\n" + flagTable(shared.Flags()))
	for _, cmd := range runnable(root) {
		fmt.Fprintf(&page, "\n### %s\n\n    %s\n\n%s\n", commandName(cmd), cmd.UseLine(), cmp.Or(strings.TrimSpace(cmd.Long), cmd.Short+"."))
		if cmd.HasExample() {
			fmt.Fprintf(&page, "\n```sh\n%s\n```\n", strings.ReplaceAll("\n"+strings.Trim(cmd.Example, "\n"), "\n  ", "\n")[1:])
		}
		page.WriteString(commandFlags(cmd.LocalFlags(), shared.Flags()))
	}
	return page.String()
}

// commandFlags refers to the shared flags, if the command has most of them, and lists the others.
func commandFlags(all, shared *pflag.FlagSet) (text string) {
	var present, absent []string
	shared.VisitAll(func(flag *pflag.Flag) {
		if own := all.Lookup(flag.Name); own != nil && own.Usage == flag.Usage && own.DefValue == flag.DefValue {
			present = append(present, flag.Name)
		} else {
			absent = append(absent, " but `--"+flag.Name+"`")
		}
	})
	if len(present) > len(absent) {
		text = "\nIt takes all [flags of a change](#flags-of-a-change)" + strings.Join(absent, ",") + ".\n"
		for _, name := range present {
			all.Lookup(name).Hidden = true
		}
	}
	if all.HasAvailableFlags() {
		text += flagTable(all)
	}
	return text
}

func flagTable(flags *pflag.FlagSet) string {
	table := "\n| Flag | Meaning | Default |\n|---|---|---|\n"
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		placeholder, usage := pflag.UnquoteUsage(flag)
		form := strings.TrimSpace("--" + flag.Name + " " + strings.ToUpper(placeholder))
		if flag.Shorthand != "" {
			form = "-" + flag.Shorthand + ", " + form
		}
		table += tableRow("`"+form+"`", usage, flagDefault(flag))
	})
	return table
}

func flagDefault(flag *pflag.Flag) string {
	if slices.Contains([]string{"false", "0", "0s", "[]"}, flag.DefValue) {
		return ""
	}
	return flag.DefValue
}
