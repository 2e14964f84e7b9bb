package lint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

const (
	ruleFlagUnknown    Rule = "flag-unknown"
	ruleFlagRemoved    Rule = "flag-removed"
	ruleFlagDeprecated Rule = "flag-deprecated"
)

func (c *checker) checkFlagNames() {
	for _, f := range c.arguments.flags {
		switch {
		case f.Type == "":
			c.reportAbsentFlag(f)
		case c.checkExperimental(f):
		// The scheduler marks as deprecated every flag that its configuration file can replace, including the
		// --kubeconfig that kubeadm sets.
		case f.Deprecation != "" && !strings.Contains(f.Deprecation, "ignored if a config file"):
			c.report(ruleFlagDeprecated, Warning, c.at(f), "--%s is deprecated in %s", f.name, c.title()).
				hint("%s says: %s", c.component, f.Deprecation)
		}
	}
}

func (c *checker) reportAbsentFlag(f flag) {
	a := c.absenceOf(catalog.Flags, f.name)
	if a.last == nil {
		r := c.report(ruleFlagUnknown, a.severity, c.at(f), "--%s %s", f.name, a.predicate).
			hint("delete the flag").suggest("--", f.name, c.target.Names(catalog.Flags))
		if owner := c.otherOwner(f.name); owner != "" {
			r.hint("it is a flag of %s", owner)
		}
		c.offerOlderEtcdForm(r, f)
		return
	}
	r := c.report(ruleFlagRemoved, a.severity, c.at(f), "--%s %s", f.name, a.predicate)
	if c.offerEtcdRename(r, f) {
		return
	}
	old, _ := a.last.Flag(f.name)
	if c.changesNothing(f, old) && a.severity == Error {
		r.hint("delete the flag").offerRepair("dropped --"+f.name, f.removal()...)
		return
	}
	r.hint("delete the flag once you no longer rely on it")
	if old.Deprecation != "" {
		r.Hint += fmt.Sprintf("; %s said: %s", a.last.Version.Series(), old.Deprecation)
	}
}

func (c *checker) otherOwner(name string) manifest.Component {
	for _, other := range manifest.Components() {
		if !other.IsKubernetes() || !c.component.IsKubernetes() {
			continue
		}
		if release, _ := catalog.Nearest(other, c.target.version); release.Has(catalog.Flags, name) {
			return other
		}
	}
	return ""
}

// noOpValues lists the values, other than the default, for which a flag had no effect by the time it was removed.
var noOpValues = map[string][]string{
	"cloud-provider": {"external"},
	"insecure-port":  {"0"},
	"port":           {"0"},
}

// changesNothing reports whether the last release that had a flag ran the same without it.
func (c *checker) changesNothing(f flag, old catalog.Flag) bool {
	if last, _ := c.arguments.last(f.name); last.value != f.value {
		return false // dropping this use would make another one take effect
	}
	if f.name == "cloud-config" { // read only for a built-in provider
		provider, set := c.arguments.last("cloud-provider")
		return !set || provider.value == "external"
	}
	return slices.Contains(noOpValues[f.name], f.value) || sameValue(old.Type, f.value, old.Default)
}

func sameValue(t catalog.Type, a, b string) bool {
	switch t {
	case catalog.Bool:
		return parsesAlike(strconv.ParseBool, a, b)
	case catalog.Duration:
		return parsesAlike(time.ParseDuration, a, b)
	default:
		return a == b
	}
}

func parsesAlike[T comparable](parse func(string) (T, error), a, b string) bool {
	x, errX := parse(a)
	y, errY := parse(b)
	return errX == nil && errY == nil && x == y
}
