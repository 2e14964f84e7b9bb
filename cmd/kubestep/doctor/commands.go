package doctor

import "kubestep/internal/shell"

// kubestep returns a command line that acts on the same directory as this one.
func (d *diagnosis) kubestep(args ...string) string {
	if d.Dir != "/etc/kubernetes/manifests" {
		args = append(args, "--manifests-dir", d.Dir)
	}
	return command("kubestep", args...)
}

// command returns a command line. It quotes the arguments, but not start.
func command(start string, args ...string) string { return start + " " + shell.Join(args...) }
