package skew

import (
	"fmt"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const unknownHint = "bring that API server back, or delete its Node object if the node is gone for good"

func skippedMinor(moved Member, from, to manifest.Version) lint.Finding {
	next := shift(from, 1)
	if to.MinorsAfter(from) < 0 {
		next = shift(from, -1)
	}
	return lint.Finding{
		Rule: ruleSkippedMinor, Severity: lint.Error, Component: moved.Component,
		Message: fmt.Sprintf("%s cannot go from %s to %s: no minor may be skipped", name(moved), from, to),
		Hint:    fmt.Sprintf("take it to a %s release first", next.Series()),
	}
}

// conflict explains why moved may not run beside others, which share a component and a minor.
func (c Cluster) conflict(moved Member, others []Member) lint.Finding {
	other, them := others[0], name(others...)
	f := lint.Finding{Rule: policy[moved.Component].rule, Severity: lint.Error, Component: moved.Component}
	switch {
	case !other.known():
		f.Rule = ruleUnknown
		f.Message = fmt.Sprintf("%s at %s cannot be checked: the version of %s is not known",
			name(moved), release(moved), them)
		f.Hint = unknownHint

	case moved.Component == manifest.APIServer:
		f.Rule = policy[other.Component].rule
		allowed := c.window(other.Component, moved.acting())
		f.Message = fmt.Sprintf("%s at %s needs %s at %s, not %s",
			name(moved), release(moved), them, allowed, release(other))
		if c.excess(other, moved) < 0 {
			f.Hint = fmt.Sprintf("first upgrade %s to %s", them, allowed.Oldest.Series())
		} else {
			f.Hint = fmt.Sprintf("first take %s back to %s", them, allowed.Newest.Series())
		}

	case c.excess(moved, other) > 0:
		f.Message = fmt.Sprintf("%s at %s would be newer than %s, at %s",
			name(moved), release(moved), them, release(other))
		f.Hint = fmt.Sprintf("first upgrade %s", them)
		if other.Emulates() && moved.Version.MinorsAfter(other.Version) <= 0 {
			f.Hint = fmt.Sprintf("first raise or remove --emulated-version on %s, as `kubestep commit` does", them)
		} else if f.Rule == ruleController && other.Node != moved.Node {
			f.Message += ", which it can reach through a load balancer"
			f.Hint = "upgrade every node with --component kube-apiserver first, then each again without it"
		}

	default:
		f.Message = fmt.Sprintf("%s at %s would be too old for %s, at %s",
			name(moved), release(moved), them, release(other))
		f.Hint = fmt.Sprintf("choose a release in %s", c.window(moved.Component, other.acting()))
	}
	return f
}

func release(m Member) string {
	if m.acting() != m.Version {
		return fmt.Sprintf("%s (emulated by %s)", m.acting().Series(), m.Version)
	}
	return m.Version.Series()
}

// name returns "kubelet on a, b, c and 7 more".
func name(members ...Member) string {
	const shown = 3
	var nodes []string
	for _, m := range members {
		if m.Node != "" {
			nodes = append(nodes, m.Node)
		}
	}
	component := string(members[0].Component)
	switch {
	case len(nodes) == 0:
		return component
	case len(nodes) > shown:
		return fmt.Sprintf("%s on %s and %d more", component, strings.Join(nodes[:shown], ", "), len(nodes)-shown)
	}
	return component + " on " + strings.Join(nodes, ", ")
}

// Unchecked returns an error if the cluster cannot be judged, because it has no
// API server or one of unknown version.
func (c Cluster) Unchecked() []lint.Finding {
	servers := c.apiServers()
	f := lint.Finding{
		Rule: ruleUnknown, Severity: lint.Error, Component: manifest.APIServer,
		Message: "skew cannot be checked: no API server was found",
		Hint:    "include the nodes and the pods of kube-system, or ask the cluster itself",
	}
	if len(servers) > 0 {
		unknown := slices.DeleteFunc(servers, Member.known)
		if len(unknown) == 0 {
			return nil
		}
		f.Message = fmt.Sprintf("skew cannot be checked: the version of %s is not known", name(unknown...))
		f.Hint = unknownHint
	}
	return []lint.Finding{f}
}
