package doctor

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// kubestep gives a command line that acts on the same directory as this one.
func (d *diagnosis) kubestep(args ...string) string {
	if d.Dir != "/etc/kubernetes/manifests" {
		args = append(args, "--manifests-dir", d.Dir)
	}
	return command("kubestep", args...)
}

func command(program string, args ...string) string {
	for _, arg := range args {
		quoted, _ := syntax.Quote(strings.ReplaceAll(arg, "\x00", ""), syntax.LangBash) // only a NUL cannot be quoted
		program += " " + quoted
	}
	return program
}
