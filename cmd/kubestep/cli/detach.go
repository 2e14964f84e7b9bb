package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"kubestep/node/systemd"
)

// detach starts this command again as a unit, bound to the plan that has just been approved.
func (c *change) detach(out *changeOutput) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	end := len(c.args)
	if i := slices.Index(c.args, "--"); i >= 0 {
		end = i
	}
	argv := append([]string{program}, slices.DeleteFunc(slices.Clone(c.args[:end]), func(arg string) bool {
		return arg == "--detach" || strings.HasPrefix(arg, "--detach=")
	})...)
	argv = append(argv, "--yes")
	if out.Fingerprint != "" {
		argv = append(argv, "--expect-plan="+out.Fingerprint)
	}

	// Any user can read a unit's environment, so it gets only what says who ran it and where programs are.
	var env []string
	for _, name := range []string{"PATH", "HOME", "USER", "SUDO_USER", "SSH_CONNECTION"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	unit := fmt.Sprintf("kubestep-%s.service", time.Now().UTC().Format("20060102-150405"))
	if err := systemd.Detach(c.interrupts.ctx, unit, append(argv, c.args[end:]...), env, dir); err != nil {
		return err
	}
	out.Unit = unit
	return nil
}
