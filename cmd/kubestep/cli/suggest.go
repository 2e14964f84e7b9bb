package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kubestep/manifest/lint"
)

// suggestFlag returns the start of a hint that names the flag nearest to an unknown one, or "".
func suggestFlag(cmd *cobra.Command, err error) string {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return ""
	}
	var flags []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag.Name) })
	name := unknown.GetSpecifiedName()
	if nearest := lint.Nearest(name, flags, min(2, len(name)/2)); nearest != "" {
		return "did you mean --" + nearest + "? "
	}
	return ""
}
