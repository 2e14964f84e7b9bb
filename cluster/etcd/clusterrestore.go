package etcd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.uber.org/zap"

	"kubestep/manifest/lint"
)

// A ClusterRestore is what every member must have in common to form one cluster from a snapshot.
type ClusterRestore struct {
	ID      RestoreID `json:"id"`
	Members []Member  `json:"members"`
	// LeftOut are the present members that are not among those.
	LeftOut []Member `json:"leftOut,omitempty"`
	// Revision is the one at which the restored cluster begins.
	Revision int64 `json:"revision"`
}

// A RestoreID is made on the first node, and given to the others. They cannot ask each other, since nothing may be running.
type RestoreID struct {
	// Token is random, so that no member of another restore can join.
	Token string
	// Bump is added to the snapshot's revision.
	Bump int64
	// Snapshot and Settings are digests of the file, and of the member list and the options.
	Snapshot, Settings string
}

var restoreIDPattern = regexp.MustCompile(`^([0-9a-f]{8})-([1-9]\d{9,15})-([0-9a-f]{8})-([0-9a-f]{8})$`)

// MarshalText writes the ID as one word, or nothing for the zero ID.
func (id RestoreID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

func (id RestoreID) String() string {
	if id == (RestoreID{}) {
		return ""
	}
	return fmt.Sprintf("%s-%d-%s-%s", id.Token, id.Bump, id.Snapshot, id.Settings)
}

// UnmarshalText is the inverse of MarshalText.
func (id *RestoreID) UnmarshalText(text []byte) error {
	if *id = (RestoreID{}); len(text) == 0 {
		return nil
	}
	parts := restoreIDPattern.FindStringSubmatch(string(text))
	if parts == nil {
		return errors.New("that is not an ID that `kubestep etcd restore FILE --stage prepare` has printed")
	}
	bump, _ := strconv.ParseInt(parts[2], 10, 64) // the pattern admits 16 digits at most
	*id = RestoreID{Token: parts[1], Bump: bump, Snapshot: parts[3], Settings: parts[4]}
	return nil
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// A RestoreRequest is what one node knows when it prepares a restore.
type RestoreRequest struct {
	// ID is zero on the first node, which makes one from Random.
	ID     RestoreID
	Random string
	// Members are those of the snapshot, unless the operator has named others.
	Members []Member
	// Options stands for whatever else must be the same on every node.
	Options string
}

// PlanClusterRestore returns the restore, and the reasons why this node cannot take part in it.
func PlanClusterRestore(info Info, target Target, request RestoreRequest) (ClusterRestore, []lint.Finding) {
	r := ClusterRestore{ID: request.ID, Members: slices.Clone(request.Members)}
	if len(r.Members) == 0 {
		r.Members = slices.Clone(info.Members)
	}
	for i, m := range r.Members {
		r.Members[i] = Member{Name: m.Name, PeerURLs: m.PeerURLs}
		if known := slices.IndexFunc(info.Members, func(other Member) bool { return other.Name == m.Name }); known >= 0 {
			r.Members[i].ClientURLs = info.Members[known].ClientURLs
		}
	}
	slices.SortFunc(r.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	own := RestoreID{Token: digest(request.Random), Bump: bumpFor(info, target.Cluster),
		Snapshot: digest(info.Checksum), Settings: digest(r.initialCluster(), request.Options)}
	if r.ID == (RestoreID{}) {
		r.ID = own
	}
	r.Revision = info.Revision + r.ID.Bump
	for _, present := range target.Cluster.Members {
		if !present.Local && !slices.ContainsFunc(r.Members, func(m Member) bool { return m.Name == present.Name }) {
			r.LeftOut = append(r.LeftOut, Member{ID: present.ID, Name: present.Name, ClientURLs: present.ClientURLs})
		}
	}
	return r, slices.Concat(r.checkAgreement(own), r.checkMembers(target))
}

// IsOf reports whether the restore is of that snapshot.
func (r ClusterRestore) IsOf(info Info) bool { return r.ID.Snapshot == digest(info.Checksum) }

func (r ClusterRestore) checkAgreement(own RestoreID) []lint.Finding {
	switch {
	case own.Snapshot != r.ID.Snapshot:
		return refusal(ruleRestoreMismatch, "this snapshot is not the one that the restore's ID was made for",
			"copy the same file to every node, and check the ID for a typo")
	case own.Settings != r.ID.Settings:
		return refusal(ruleRestoreMismatch, "the members or the options are not those that the restore's ID was made for",
			"give every node the same --member and --with-manifests, and check the ID for a typo")
	case own.Bump-r.ID.Bump > revisionBump/2:
		return refusal(ruleRestoreMismatch,
			"etcd's revision on this node is much higher than on the node that was prepared first, so the restore would lower it",
			"run `kubestep rollback` on the nodes that are prepared, and begin again on this node")
	}
	return nil
}

func (r ClusterRestore) checkMembers(target Target) (findings []lint.Finding) {
	const hint = "name every member of the restored cluster with --member NAME=PEER_URL, in the same way on every node"
	isLocal := func(m Member) bool {
		return m.Name == target.Member.Name &&
			slices.Equal(slices.Sorted(slices.Values(m.PeerURLs)), slices.Sorted(slices.Values(target.Member.PeerURLs)))
	}
	_, err := r.clusterID()
	switch {
	case slices.ContainsFunc(r.Members, func(m Member) bool { return m.Name == "" }):
		return refusal(ruleRestoreMismatch, "the snapshot lists a member that had not started yet", hint)
	case err != nil:
		return refusal(ruleRestoreMismatch, "the list of members is not valid: "+err.Error(), hint)
	case !slices.ContainsFunc(r.Members, isLocal):
		return refusal(ruleRestoreMismatch,
			fmt.Sprintf("this node's member, %s=%s, is not among those to restore: %s",
				target.Member.Name, strings.Join(target.Member.PeerURLs, ","), r.initialCluster()), hint)
	}
	for _, present := range r.LeftOut {
		findings = append(findings, finding(ruleRestoreMismatch, lint.Warning,
			fmt.Sprintf("etcd member %s will not be part of the restored cluster, and must be stopped before the data is replaced", present),
			"stop the control plane on its node, and join that node again afterwards; or "+hint))
	}
	return findings
}

func (r ClusterRestore) initialCluster() string { return InitialCluster(r.Members) }

// InitialCluster returns members in the form of etcd's flag of that name.
func InitialCluster(members []Member) string {
	var entries []string
	for _, m := range members {
		for _, url := range m.PeerURLs {
			entries = append(entries, m.Name+"="+url)
		}
	}
	return strings.Join(entries, ",")
}

func (r ClusterRestore) token() string { return "kubestep-" + r.ID.Token }

func (r ClusterRestore) clusterID() (ID, error) {
	urls, err := types.NewURLsMap(r.initialCluster())
	if err != nil {
		return 0, err
	}
	cluster, err := membership.NewClusterFromURLsMap(zap.NewNop(), r.token(), urls)
	if err != nil {
		return 0, err
	}
	return ID(cluster.ID()), nil
}

// Confirmation returns the word by which a member's node shows the others that it has prepared this very restore.
func (r ClusterRestore) Confirmation(member string) string {
	return member + "=" + digest(r.ID.String(), member)
}

// CheckPrepared refuses unless there is a Confirmation from every member other than the local one.
func (r ClusterRestore) CheckPrepared(local string, confirmations []string) (findings []lint.Finding) {
	for _, m := range r.Members {
		given := slices.ContainsFunc(confirmations, func(c string) bool { return strings.HasPrefix(c, m.Name+"=") })
		switch {
		case slices.Contains(confirmations, r.Confirmation(m.Name)), m.Name == local && !given:
		case given:
			findings = append(findings, refusal(ruleRestoreMismatch,
				fmt.Sprintf("%s has prepared another restore than this node, or its confirmation has a typo", m),
				"run `kubestep rollback` on that node, and prepare it again with --restore-id "+r.ID.String())...)
		default:
			findings = append(findings, refusal(ruleRestoreMismatch,
				fmt.Sprintf("nothing shows that %s has prepared this restore", m),
				fmt.Sprintf("run --stage prepare --restore-id %s on that node, and pass here the --prepared that it prints", r.ID))...)
		}
	}
	return findings
}

// CheckOthersStopped fails if another member still answers as part of any cluster but the restored one.
func CheckOthersStopped(ctx context.Context, access Access, r ClusterRestore) error {
	restored, err := r.clusterID()
	if err != nil {
		return err
	}
	d, err := access.dialer()
	if err != nil {
		return err
	}
	for _, m := range slices.Concat(r.Members, r.LeftOut) {
		isOld := func(a memberStatus) bool { return a.answered() && a.clusterID != restored }
		if m.Name != access.Member.Name && slices.ContainsFunc(d.probeAll(ctx, m.ClientURLs), isOld) {
			return fmt.Errorf("etcd member %s still runs on its old data", m)
		}
	}
	return ctx.Err()
}
