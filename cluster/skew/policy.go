package skew

import (
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	ruleAPIServer    lint.Rule = "skew-apiserver"
	ruleController   lint.Rule = "skew-controller"
	ruleKubelet      lint.Rule = "skew-kubelet"
	ruleKubectl      lint.Rule = "skew-kubectl"
	ruleUnknown      lint.Rule = "skew-unknown"
	ruleSkippedMinor lint.Rule = "skew-skipped-minor"
)

// limit is how many minors a member may be from an API server that it reaches.
type limit struct {
	rule         lint.Rule
	older, newer int
}

var policy = map[manifest.Component]limit{
	manifest.APIServer:         {ruleAPIServer, 1, 1},
	manifest.ControllerManager: {ruleController, 1, 0},
	manifest.Scheduler:         {ruleController, 1, 0},
	CloudControllerManager:     {ruleController, 1, 0},
	Kubelet:                    {ruleKubelet, 3, 0},
	KubeProxy:                  {ruleKubelet, 3, 0},
	Kubectl:                    {ruleKubectl, 1, 1},
}

// A kubelet older than this may be only two minors behind.
var firstLongLagKubelet = manifest.Version{Major: 1, Minor: 25}

// window returns the minors that a component may run beside an API server at the given version.
func (c Cluster) window(component manifest.Component, server manifest.Version) Range {
	l := policy[component]
	if l.rule == ruleKubelet {
		if shift(server, -l.older).MinorsAfter(firstLongLagKubelet) < 0 {
			l.older = 2
		}
		if c.MaxKubeletLag != nil {
			l.older = min(l.older, max(*c.MaxKubeletLag, 0))
		}
	}
	return Range{Oldest: shift(server, -l.older), Newest: shift(server, l.newer)}
}

// excess counts the minors by which m is too new (positive) or too old
// (negative) for the server. It is 0 when either version is unknown.
func (c Cluster) excess(m, server Member) int {
	if !m.known() || !server.known() {
		return 0
	}
	excess := c.window(m.Component, server.acting()).excess(m.acting())
	if excess == 0 && policy[m.Component].rule == ruleController {
		// Whatever it emulates, a controller may call an API that only a server with as new a binary has.
		return max(0, m.Version.MinorsAfter(server.Version))
	}
	return excess
}

// reached returns those of servers that bind m.
func reached(m Member, servers []Member) []Member {
	l, covered := policy[m.Component]
	if !covered {
		return nil
	}
	own := slices.IndexFunc(servers, func(s Member) bool { return s.Node == m.Node })
	switch {
	case own >= 0 && m.Component == manifest.APIServer:
		return slices.Delete(slices.Clone(servers), own, own+1)
	case own >= 0 && m.LocalOnly && l.rule == ruleController:
		return servers[own : own+1]
	}
	return servers
}

func shift(v manifest.Version, minors int) manifest.Version {
	return manifest.Version{Major: v.Major, Minor: max(v.Minor+minors, 0)}
}
