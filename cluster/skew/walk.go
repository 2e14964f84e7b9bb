package skew

import (
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// Move changes the version of one member, up or down. A member that the
// cluster lacks is added.
type Move struct {
	Node      string
	Component manifest.Component
	To        manifest.Version
	// Emulated is what --emulated-version is afterwards: the zero Version for none, or nil if it stays as it is.
	Emulated *manifest.Version
}

// Violation is one way in which one move breaks the policy.
type Violation struct {
	// Step is the index of the move.
	Step int
	// Others are the members that the moved one would be too far from. They
	// share a component and a minor. It is empty for a skipped minor.
	Others []Member
	// Finding is an error that names the cause and what to do first.
	Finding lint.Finding
}

// After returns the cluster as the moves leave it.
func (c Cluster) After(moves ...Move) Cluster {
	c.Members = slices.Clone(c.Members)
	for _, move := range moves {
		if c.index(move) < 0 {
			c.Members = append(c.Members, Member{Component: move.Component, Node: move.Node})
		}
		member := &c.Members[c.index(move)]
		member.Version = move.To
		if move.Emulated != nil {
			member.Emulated = *move.Emulated
		}
	}
	return c
}

// Walk makes the moves in order and returns the violations that each one causes
// or makes worse. What was broken before a move, and is no worse after it, is
// not held against it, so a broken cluster can be repaired.
//
// A change of minor beside an API server of unknown version is a violation,
// since it cannot be checked. Other members of unknown version bind nothing.
func (c Cluster) Walk(moves ...Move) []Violation {
	var violations []Violation
	for step, move := range moves {
		next := c.After(move)
		var before Member
		if i := c.index(move); i >= 0 {
			before = c.Members[i]
		}
		for _, v := range next.causedBy(before, next.Members[next.index(move)]) {
			v.Step = step
			violations = append(violations, v)
		}
		c = next
	}
	return violations
}

func (c Cluster) index(move Move) int {
	return slices.IndexFunc(c.Members, func(m Member) bool {
		return m.Node == move.Node && m.Component == move.Component
	})
}

// causedBy judges one member's change, which c already holds.
func (c Cluster) causedBy(before, moved Member) []Violation {
	var violations []Violation
	isServer := moved.Component == manifest.APIServer
	if isServer && before.known() && moved.known() {
		switch {
		case skipsMinor(before.Version, moved.Version):
			violations = append(violations, Violation{Finding: skippedMinor(moved, before.Version, moved.Version)})
		case skipsMinor(before.acting(), moved.acting()):
			violations = append(violations, Violation{Finding: skippedMinor(moved, before.acting(), moved.acting())})
		}
	}
	if before.known() && moved.acting().MinorsAfter(before.acting()) == 0 && moved.Version.MinorsAfter(before.Version) == 0 {
		return violations
	}

	servers := c.apiServers()
	var conflicts []Member
	for _, server := range reached(moved, servers) {
		if !server.known() || worse(c.excess(before, server), c.excess(moved, server)) {
			conflicts = append(conflicts, server)
		}
	}
	if isServer {
		for _, m := range c.Members {
			if m.Component != manifest.APIServer && slices.Contains(reached(m, servers), moved) &&
				worse(c.excess(m, before), c.excess(m, moved)) {
				conflicts = append(conflicts, m)
			}
		}
	}
	for _, others := range byComponentAndMinor(conflicts) {
		violations = append(violations, Violation{Others: others, Finding: c.conflict(moved, others)})
	}
	return violations
}

func skipsMinor(from, to manifest.Version) bool {
	return to.MinorsAfter(from) > 1 || to.MinorsAfter(from) < -1
}

// worse compares two results of excess. Going from too old to too new is a new violation.
func worse(before, after int) bool {
	return after > max(before, 0) || after < min(before, 0)
}

func byComponentAndMinor(members []Member) [][]Member {
	var groups [][]Member
	for _, m := range members {
		i := slices.IndexFunc(groups, func(group []Member) bool {
			return group[0].Component == m.Component && group[0].acting().MinorsAfter(m.acting()) == 0
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], m)
	}
	return groups
}
