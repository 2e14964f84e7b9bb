package lint

import (
	"cmp"
	"fmt"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
	"kubestep/manifest/internal/source"
)

const ruleVersionNotCovered Rule = "version-not-covered"

// A target is the release that a component is checked against.
type target struct {
	version manifest.Version
	// Release is the nearest one in the catalog. Unless covered is set, it is of another minor and is used only to
	// tell which flags take a value.
	*catalog.Release
	covered bool
}

func (c *checker) chooseTarget() {
	version, option := c.opts.Kubernetes, "--to"
	if c.component == manifest.Etcd {
		version, option = c.opts.Etcd, "--etcd"
	}
	version = cmp.Or(version, c.file.Version())
	release, covered := catalog.Nearest(c.component, version)
	c.target = target{version: version, Release: release, covered: covered}
	if covered {
		return
	}
	known := catalog.Versions(c.component)
	why := fmt.Sprintf("the catalog covers %s %s to %s, not %s",
		c.component, known[0].Series(), known[len(known)-1].Series(), version.Series())
	if version.IsZero() {
		why = "the image's tag names no version of " + string(c.component)
	}
	c.report(ruleVersionNotCovered, Info, c.container().field("image").at,
		"%s, so names of flags, gates and plugins were not checked against it", why).
		hint("name a covered version with %s; on a node, the image itself is asked", option)
}

// title is the component and its minor release, such as "kube-apiserver 1.34".
func (c *checker) title() string { return string(c.component) + " " + c.target.version.Series() }

// An absence explains why the target lacks a name.
type absence struct {
	// last is the newest release that had the name, if it was removed.
	last *catalog.Release
	// noGap is set if the catalog has the release that directly follows last.
	noGap bool
	// predicate completes a sentence that starts with the name.
	predicate string
	severity  Severity
}

func (c *checker) absenceOf(kind catalog.Kind, name string) absence {
	history, certain := c.target.History(kind, name), c.target.Certain(kind, name)
	switch {
	case history.Next != nil:
		// A patch newer than any on record may have had the name backported.
		backportable := c.target.version.Compare(c.target.Version) > 0 && kind == catalog.Gates &&
			history.Next.Version.MinorsAfter(c.target.version) == 1
		return absence{
			predicate: fmt.Sprintf("is not in %s; %s has it", c.title(), history.Next.Version),
			severity:  errorIf(certain && !backportable),
		}
	case history.Last == nil:
		return absence{predicate: "is unknown to " + c.title(), severity: errorIf(certain)}
	}
	a := absence{last: history.Last, severity: errorIf(history.Gone.Certain(kind, name))}
	a.noGap = history.Gone.Version.MinorsAfter(history.Last.Version) <= 1
	a.predicate = "was removed in " + history.Gone.Version.Series()
	if !a.noGap {
		a.predicate = fmt.Sprintf("was removed after %s, by %s",
			history.Last.Version.Series(), history.Gone.Version.Series())
	}
	return a
}

// reportAbsent reports a name that the target lacks, with a suggestion unless it is one that was removed.
func (c *checker) reportAbsent(
	rule Rule, at source.Position, what string, kind catalog.Kind, name string,
) (*result, absence) {
	a := c.absenceOf(kind, name)
	shown := name
	if !plainName.MatchString(name) {
		shown = fmt.Sprintf("%+q", name)
	}
	r := c.report(rule, a.severity, at, "%s %s %s", what, shown, a.predicate).hint("delete it")
	if a.last == nil {
		r.suggest("", name, c.target.Names(kind))
	}
	return r, a
}
