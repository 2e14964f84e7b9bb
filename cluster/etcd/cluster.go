package etcd

import (
	"cmp"
	"slices"
	"strconv"

	"kubestep/manifest"
)

// ID identifies a member or a cluster.
type ID uint64

// String returns the ID in hexadecimal, as etcdctl and etcd's logs do.
func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// MarshalText writes a string, as JSON readers round 64-bit numbers.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*id = ID(n)
	return err
}

// Alarm is a condition that stops etcd from taking writes.
type Alarm string

// The alarms.
const (
	NoSpace Alarm = "NOSPACE"
	Corrupt Alarm = "CORRUPT"
)

// Health is the state of a member when it was queried.
type Health string

// The health states, best first.
const (
	// Healthy members serve a linearizable read, which takes a quorum and an up-to-date copy.
	Healthy Health = "healthy"
	// Answering members report their status but serve no linearizable read. Learners never serve one.
	Answering Health = "answering"
	// Silent members do not answer, and may or may not be running.
	Silent Health = "silent"
	// Stopped applies only to the local member: no process has its database open.
	Stopped Health = "stopped"
)

// Source says where a list of members came from.
type Source string

// The sources, best first.
const (
	FromMembers  Source = "members"
	FromDataDir  Source = "data-directory"
	FromManifest Source = "manifest"
)

// Member is one member of a cluster. Version and the numbers are zero unless it responded.
type Member struct {
	ID         ID       `json:"id"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs,omitempty"`
	ClientURLs []string `json:"clientURLs,omitempty"`
	Local      bool     `json:"local,omitempty"`
	Learner    bool     `json:"learner,omitempty"`
	Leader     bool     `json:"leader,omitempty"`
	Health     Health   `json:"health,omitempty"`
	// Problem says why the member is not Healthy.
	Problem string           `json:"problem,omitempty"`
	Version manifest.Version `json:"version,omitzero"`
	// StorageVersion is the oldest minor that can open its database. etcd 3.5 does not report it.
	StorageVersion manifest.Version `json:"storageVersion,omitzero"`
	RaftIndex      uint64           `json:"raftIndex,omitempty"`
	AppliedIndex   uint64           `json:"appliedIndex,omitempty"`
	Revision       int64            `json:"revision,omitempty"`
	DBSize         int64            `json:"dbSize,omitempty"`
	Alarms         []Alarm          `json:"alarms,omitempty"`

	// endpoint is the URL on which it answered.
	endpoint string
}

// String returns the name, or the ID of a member that was added and never started.
func (m Member) String() string { return cmp.Or(m.Name, m.ID.String()) }

// Cluster is the observed state of an etcd cluster at one moment.
type Cluster struct {
	ID ID `json:"id"`
	// Version is the cluster version, such as 3.6.0: no binary of an older minor
	// can use the data. It is zero when unknown.
	Version manifest.Version `json:"version,omitzero"`
	// Downgrade is the minor to which a downgrade is enabled, or zero. The cluster version cannot rise meanwhile.
	Downgrade manifest.Version `json:"downgrade,omitzero"`
	Members   []Member         `json:"members"`
	Source    Source           `json:"source,omitempty"`
	// Problem says why there are no Members.
	Problem string `json:"problem,omitempty"`
}

// Local returns this node's member.
func (c Cluster) Local() (Member, bool) {
	if i := slices.IndexFunc(c.Members, func(m Member) bool { return m.Local }); i >= 0 {
		return c.Members[i], true
	}
	return Member{}, false
}

// HasQuorum reports whether any member served a linearizable read, which needs a quorum.
func (c Cluster) HasQuorum() bool {
	return slices.ContainsFunc(c.Members, func(m Member) bool { return m.Health == Healthy })
}

// DBSize returns the size of the largest database, which is the space that a snapshot needs.
func (c Cluster) DBSize() int64 {
	var size int64
	for _, m := range c.Members {
		size = max(size, m.DBSize)
	}
	return size
}

// AllRun reports whether every member is known to run that release.
func (c Cluster) AllRun(version manifest.Version) bool {
	differs := func(m Member) bool { return m.Version.Compare(version) != 0 }
	return len(c.Members) > 0 && !slices.ContainsFunc(c.Members, differs)
}

// NotOn returns the members that are not known to run a minor.
func (c Cluster) NotOn(minor manifest.Version) []Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m Member) bool { return m.Version.MinorsAfter(minor) == 0 })
}

// After returns the cluster as it will be once the local member runs another
// version, so that a plan can check its later steps.
func (c Cluster) After(to manifest.Version) Cluster {
	c.Members = slices.Clone(c.Members)
	for i := range c.Members {
		if m := &c.Members[i]; m.Local {
			m.Version, m.Health, m.Problem = to, Healthy, ""
		}
	}
	if len(c.NotOn(c.Downgrade)) == 0 {
		c.Downgrade = manifest.Version{} // etcd ends it by itself
	}
	c.Version = c.settledVersion()
	return c
}

// settledVersion returns the version that the cluster will have after the leader next checks the members' versions,
// which it does every few seconds.
func (c Cluster) settledVersion() manifest.Version {
	if len(c.Members) == 0 || !c.Downgrade.IsZero() {
		return c.Version
	}
	oldest := slices.MinFunc(c.Members, func(a, b Member) int { return a.Version.Compare(b.Version) })
	return newer(c.Version, series(oldest.Version))
}

// oldestKnown returns the oldest version among the members that answered.
func (c Cluster) oldestKnown() manifest.Version {
	var oldest manifest.Version
	for _, m := range c.Members {
		if oldest.IsZero() || (!m.Version.IsZero() && m.Version.Compare(oldest) < 0) {
			oldest = m.Version
		}
	}
	return oldest
}

func (c Cluster) others() []Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m Member) bool { return m.Local })
}

// heldAt reports whether another member is known to run that minor or an older
// one. While it does, the cluster version cannot pass that minor.
func (c Cluster) heldAt(minor manifest.Version) (Member, bool) {
	for _, m := range c.others() {
		if !m.Version.IsZero() && m.Version.MinorsAfter(minor) <= 0 {
			return m, true
		}
	}
	return Member{}, false
}
