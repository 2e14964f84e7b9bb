package kubelet

import "strings"

// launch is how the kubelet was started, or would be.
type launch struct {
	root filesystem
	pid  int
	args []string
	env  []string
	dir  string
}

// flagOr returns the value of a flag that takes one. The last occurrence wins,
// even when it is empty.
func (l launch) flagOr(name, fallback string) string {
	value := fallback
	for i := 0; i < len(l.args) && l.args[i] != "--"; i++ {
		key, inline, hasInline := strings.Cut(l.args[i], "=")
		if !strings.HasPrefix(key, "--") || strings.ReplaceAll(key[2:], "_", "-") != name {
			continue
		}
		if hasInline {
			value = inline
		} else if i+1 < len(l.args) {
			i++
			value = l.args[i]
		}
	}
	return value
}

func (l launch) pathFlag(name string) string { return resolve(l.dir, l.flagOr(name, "")) }

func (l launch) getenv(name string) string {
	var value string
	for _, entry := range l.env {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}
