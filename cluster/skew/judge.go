package skew

import (
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// Range is a span of minor releases, both ends included. The zero value allows any.
// When the API servers are too far apart, Oldest is after Newest and it allows none.
type Range struct {
	Oldest, Newest manifest.Version
}

// String returns "1.31-1.34", "1.34", "any" or "none".
func (r Range) String() string {
	switch width := r.Newest.MinorsAfter(r.Oldest); {
	case r == Range{}:
		return "any"
	case width < 0:
		return "none"
	case width == 0:
		return r.Oldest.Series()
	}
	return r.Oldest.Series() + "-" + r.Newest.Series()
}

func (r Range) excess(v manifest.Version) int {
	if r == (Range{}) {
		return 0
	}
	if over := v.MinorsAfter(r.Newest); over > 0 {
		return over
	}
	return min(v.MinorsAfter(r.Oldest), 0)
}

func (r Range) intersect(other Range) Range {
	if r == (Range{}) {
		return other
	}
	if other.Oldest.MinorsAfter(r.Oldest) > 0 {
		r.Oldest = other.Oldest
	}
	if other.Newest.MinorsAfter(r.Newest) < 0 {
		r.Newest = other.Newest
	}
	return r
}

// Verdict says where a member stands.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	TooOld  Verdict = "too-old"
	TooNew  Verdict = "too-new"
	Unknown Verdict = "unknown" // its version is not known, or that of an API server it reaches
)

// Standing is the policy's view of one member.
type Standing struct {
	Member  Member
	Allowed Range
	Verdict Verdict
	// Rule is the rule that the member is under.
	Rule lint.Rule
}

// Judge returns the standing of each member that the policy covers, in the order of Members.
//
// When a client and an API server are too far apart, the client gets the blame.
// An API server's range is what the other API servers allow, narrowed to what
// keeps in range the clients that are in range now.
func (c Cluster) Judge() []Standing {
	servers := c.apiServers()
	var standings []Standing
	for _, m := range c.Members {
		l, covered := policy[m.Component]
		if !covered {
			continue
		}
		s := Standing{Member: m, Verdict: OK, Rule: l.rule}
		if !m.known() || len(servers) == 0 {
			s.Verdict = Unknown
		}
		for _, server := range reached(m, servers) {
			if server.known() {
				s.Allowed = s.Allowed.intersect(c.window(m.Component, server.acting()))
			} else {
				s.Verdict = Unknown
			}
		}
		if m.known() {
			if excess := s.Allowed.excess(m.acting()); excess > 0 {
				s.Verdict = TooNew
			} else if excess < 0 {
				s.Verdict = TooOld
			} else if m.Component == manifest.APIServer {
				s.Allowed = c.narrowByClients(s.Allowed, m, servers)
			}
		}
		standings = append(standings, s)
	}
	return standings
}

func (c Cluster) narrowByClients(allowed Range, server Member, servers []Member) Range {
	for _, m := range c.Members {
		if m.Component == manifest.APIServer || m.Component == Kubectl || !m.known() ||
			!slices.Contains(reached(m, servers), server) || c.excess(m, server) != 0 {
			continue
		}
		tolerated := Range{Oldest: shift(m.acting(), 0), Newest: shift(m.acting(), 0)}
		for c.window(m.Component, shift(tolerated.Newest, 1)).excess(m.acting()) == 0 {
			tolerated.Newest = shift(tolerated.Newest, 1)
		}
		allowed = allowed.intersect(tolerated)
	}
	return allowed
}
