package cli

import (
	"errors"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// suggestFlag returns the start of a hint that names the flag nearest to an unknown one, or "".
func suggestFlag(cmd *cobra.Command, err error) (hint string) {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return ""
	}
	name := unknown.GetSpecifiedName()
	nearest := min(3, len(name)/2+1)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if distance := levenshtein.ComputeDistance(name, flag.Name); distance < nearest {
			nearest, hint = distance, "did you mean --"+flag.Name+"? "
		}
	})
	return hint
}
