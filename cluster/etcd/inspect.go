package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Inspect queries the status of every member in parallel. It changes nothing and needs no quorum. If the local member
// does not respond, the member list comes from the other members, from its data directory or, as a last resort, from
// its manifest.
//
// It fails only if there is no member list at all. Cluster.Problem then holds the reason, and Check, CheckExternal and
// CheckRestore turn that into a finding.
func Inspect(ctx context.Context, access Access) (Cluster, error) {
	s := inspector{access: access}
	return s.run(ctx)
}

// inspector asks the members for their status and builds a Cluster from it.
type inspector struct {
	access  Access
	dialer  dialer
	dialErr error
	answers []memberStatus
	// disk is read only when the local member does not answer.
	disk dataDir
}

func (s *inspector) run(ctx context.Context) (Cluster, error) {
	s.dialer, s.dialErr = s.access.dialer()
	s.ask(ctx, s.access.Endpoints)
	if _, ok := s.own(); !ok && s.access.Member.exists() {
		s.disk = readDataDir(s.access.Member)
	}
	if _, ok := s.bestList(); !ok {
		s.ask(ctx, append(s.unheardURLs(s.disk.members), s.access.Fallbacks...))
	}
	cluster := s.membership()
	s.ask(ctx, s.unheardURLs(cluster.Members))

	err := ctx.Err()
	if err == nil && len(cluster.Members) == 0 {
		err = s.silence()
	}
	if err != nil {
		return Cluster{Problem: err.Error()}, fmt.Errorf("reaching etcd: %w", err)
	}
	s.describe(&cluster)
	return cluster, nil
}

func (s *inspector) ask(ctx context.Context, endpoints []string) {
	endpoints = slices.DeleteFunc(appendNew(nil, endpoints...), func(endpoint string) bool {
		return slices.ContainsFunc(s.answers, func(a memberStatus) bool { return a.self.endpoint == endpoint })
	})
	if s.dialErr == nil {
		s.answers = append(s.answers, s.dialer.probeAll(ctx, endpoints)...)
	}
}

// own returns the best status from access.Endpoints, as opposed to the fallbacks and other members.
func (s *inspector) own() (memberStatus, bool) {
	return best(s.answers, func(a memberStatus) bool { return slices.Contains(s.access.Endpoints, a.self.endpoint) })
}

// bestList returns the status with the most recent member list. It ignores members of other clusters.
func (s *inspector) bestList() (memberStatus, bool) {
	own, heard := s.own()
	return best(s.answers, func(a memberStatus) bool {
		switch {
		case len(a.members) == 0:
			return false
		case heard:
			return a.clusterID == own.clusterID
		case s.disk.clusterID != 0:
			return a.clusterID == s.disk.clusterID
		}
		return !s.access.Member.exists() || slices.ContainsFunc(a.members, s.access.Member.is)
	})
}

// best returns an eligible member that responded: a healthy one, or else the one with the highest applied index.
func best(answers []memberStatus, eligible func(memberStatus) bool) (memberStatus, bool) {
	var pick memberStatus
	var found bool
	for _, a := range answers {
		if a.answered() && eligible(a) && (!found || fresher(a.self, pick.self)) {
			pick, found = a, true
		}
	}
	return pick, found
}

func fresher(a, b Member) bool {
	return b.Health != Healthy && (a.Health == Healthy || a.AppliedIndex > b.AppliedIndex)
}

func (s *inspector) membership() Cluster {
	if a, ok := s.bestList(); ok {
		return Cluster{ID: a.clusterID, Members: slices.Clone(a.members), Source: FromMembers}
	}
	if len(s.disk.members) > 0 {
		return Cluster{ID: s.disk.clusterID, Members: slices.Clone(s.disk.members), Source: FromDataDir}
	}
	if !s.disk.stopped {
		return Cluster{}
	}
	local := s.access.Member
	cluster := Cluster{
		ID: s.disk.clusterID, Source: FromManifest, Members: []Member{{Name: local.Name, PeerURLs: local.PeerURLs}},
	}
	for _, name := range local.InitialPeers {
		cluster.Members = append(cluster.Members, Member{Name: name})
	}
	return cluster
}

func (s *inspector) unheardURLs(members []Member) []string {
	var urls []string
	for _, m := range members {
		if !slices.ContainsFunc(s.answers, func(a memberStatus) bool { return a.answered() && a.self.ID == m.ID }) {
			urls = append(urls, m.ClientURLs...)
		}
	}
	return urls
}

// describe fills in the status of each listed member.
func (s *inspector) describe(cluster *Cluster) {
	slices.SortStableFunc(cluster.Members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	own, heard := s.own()
	localID := s.disk.memberID
	if heard && s.access.Member.exists() {
		localID = own.self.ID
	}
	cluster.Version = s.disk.version
	for i := range cluster.Members {
		m := &cluster.Members[i]
		m.Local = s.access.Member.is(*m)
		if localID != 0 && m.ID != 0 {
			m.Local = m.ID == localID
		}
		a, ok := best(s.answers, func(a memberStatus) bool {
			return a.self.ID == m.ID && (cluster.ID == 0 || a.clusterID == cluster.ID)
		})
		switch {
		case ok:
			a.self.Name, a.self.PeerURLs, a.self.ClientURLs, a.self.Local = m.Name, m.PeerURLs, m.ClientURLs, m.Local
			*m = a.self
			cluster.Version, cluster.Downgrade = newer(cluster.Version, a.clusterVersion), newer(cluster.Downgrade, a.downgrade)
		case m.Local && s.disk.stopped:
			m.Health, m.Problem, m.DBSize, m.Revision = Stopped, "it is not running", s.disk.size, s.disk.revision
		default:
			m.Health, m.Problem = Silent, s.whyNoResponse(*m)
		}
	}
	if a, ok := s.bestList(); ok {
		attachAlarms(cluster.Members, a)
	}
}

// attachAlarms adds each alarm to the member that it was raised for. An alarm for a member that has been removed still
// blocks writes, so it is added to the member that reported it.
func attachAlarms(members []Member, a memberStatus) {
	index := func(id ID) int { return slices.IndexFunc(members, func(m Member) bool { return m.ID == id }) }
	for id, alarms := range a.alarms {
		i := index(id)
		if i < 0 {
			i = max(index(a.self.ID), 0)
		}
		members[i].Alarms = appendNew(members[i].Alarms, alarms...)
		slices.Sort(members[i].Alarms)
	}
}

func (s *inspector) whyNoResponse(m Member) string {
	if s.dialErr != nil {
		return s.dialErr.Error()
	}
	for _, a := range s.answers {
		switch {
		case !slices.Contains(m.ClientURLs, a.self.endpoint):
		case a.answered():
			return fmt.Sprintf("%s is answered by member %s of cluster %s", a.self.endpoint, a.self.ID, a.clusterID)
		default:
			return a.self.Problem
		}
	}
	return "it has no known client URL"
}

func (s *inspector) silence() error {
	if s.dialErr != nil {
		return s.dialErr
	}
	var problems []string
	for _, a := range s.answers {
		problems = append(problems, a.self.endpoint+": "+cmp.Or(a.self.Problem, "it belongs to another cluster"))
	}
	if s.disk.err != nil {
		problems = append(problems, s.disk.err.Error())
	}
	return errors.New(cmp.Or(strings.Join(problems, "; "), "there is no endpoint to ask"))
}
