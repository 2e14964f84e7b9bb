package etcd

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kubestep/manifest"
)

// callTimeout bounds each request. It outlasts an election, which takes one to two seconds.
const callTimeout = 3 * time.Second

// memberStatus is what one endpoint reported.
type memberStatus struct {
	self           Member
	clusterID      ID
	clusterVersion manifest.Version
	hasLeader      bool
	downgrade      manifest.Version
	members        []Member
	alarms         map[ID][]Alarm
}

func (a memberStatus) answered() bool { return a.self.Health != Silent }

func (d dialer) probeAll(ctx context.Context, endpoints []string) []memberStatus {
	answers := make([]memberStatus, len(endpoints))
	var group sync.WaitGroup
	for i, endpoint := range endpoints {
		group.Go(func() { answers[i] = d.probe(ctx, endpoint) })
	}
	group.Wait()
	return answers
}

// probe reads one endpoint's status. It writes nothing. Without a quorum it still succeeds, but the member is not
// Healthy.
func (d dialer) probe(ctx context.Context, endpoint string) memberStatus {
	silent := func(err error) memberStatus {
		return memberStatus{self: Member{Health: Silent, Problem: cause(err), endpoint: endpoint}}
	}
	client, err := d.dial(ctx, endpoint)
	if err != nil {
		return silent(err)
	}
	defer func() { _ = client.Close() }()
	conn := client.ActiveConnection()

	state, err := call(ctx, func(ctx context.Context) (*pb.StatusResponse, error) {
		return pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	})
	if err != nil {
		return silent(err)
	}
	a := fromStatus(endpoint, state)
	switch {
	case a.self.Learner:
		a.self.Problem = "it is a learner"
	case !a.hasLeader:
		a.self.Problem = "it has no leader"
	default:
		_, err := call(ctx, func(ctx context.Context) (*pb.RangeResponse, error) {
			return pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("health"), CountOnly: true})
		})
		// etcd checks permissions only after the quorum has confirmed the read.
		if err == nil || status.Code(err) == codes.PermissionDenied {
			a.self.Health = Healthy
		} else {
			a.self.Problem = "a linearizable read failed: " + cause(err)
		}
	}

	// The member list and cluster version are fetched after the read, so that they are up to date on a healthy member.
	list, _ := call(ctx, func(ctx context.Context) (*pb.MemberListResponse, error) {
		return pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
	})
	for _, m := range list.GetMembers() {
		a.members = append(a.members, Member{
			ID: ID(m.ID), Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner,
		})
	}
	a.clusterVersion = d.clusterVersion(ctx, endpoint)
	return a
}

func call[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return request(ctx)
}

// Listing alarms is a raft proposal and so needs a quorum. The status has them too, as text.
var alarmText = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)`)

func fromStatus(endpoint string, state *pb.StatusResponse) memberStatus {
	version, _ := manifest.ParseVersion(state.Version)
	header := state.GetHeader()
	a := memberStatus{
		self: Member{
			ID:             ID(header.GetMemberId()),
			Learner:        state.IsLearner,
			Leader:         state.Leader == header.GetMemberId(),
			Health:         Answering,
			Version:        version,
			StorageVersion: parseClusterVersion(state.StorageVersion),
			RaftIndex:      state.RaftIndex,
			AppliedIndex:   state.RaftAppliedIndex,
			Revision:       header.GetRevision(),
			DBSize:         state.DbSize,
			endpoint:       endpoint,
		},
		clusterID: ID(header.GetClusterId()),
		hasLeader: state.Leader != 0,
		alarms:    map[ID][]Alarm{},
	}
	if downgrade := state.GetDowngradeInfo(); downgrade.GetEnabled() {
		a.downgrade = parseClusterVersion(downgrade.GetTargetVersion())
	}
	for _, text := range state.Errors {
		if match := alarmText.FindStringSubmatch(text); match != nil {
			id, _ := strconv.ParseUint(match[1], 10, 64)
			a.alarms[ID(id)] = append(a.alarms[ID(id)], Alarm(match[2]))
		}
	}
	return a
}

// clusterVersion reads the cluster version, which etcd serves only over HTTP. It returns zero while the version is
// undecided, and if --listen-client-http-urls has moved HTTP to another port.
func (d dialer) clusterVersion(ctx context.Context, endpoint string) manifest.Version {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+"/version", nil)
	if err != nil {
		return manifest.Version{}
	}
	client := http.Client{
		Timeout: callTimeout, Transport: &http.Transport{TLSClientConfig: d.tls.Clone(), DisableKeepAlives: true},
	}
	start := time.Now()
	response, err := client.Do(request)
	logCall(ctx, endpoint, "/version", start, err)
	if err != nil {
		return manifest.Version{}
	}
	defer func() { _ = response.Body.Close() }()
	var body struct {
		Cluster string `json:"etcdcluster"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&body) != nil {
		return manifest.Version{}
	}
	return parseClusterVersion(body.Cluster)
}

// parseClusterVersion treats 3.0.0 as unknown: a new cluster has that version until all members have connected.
func parseClusterVersion(text string) manifest.Version {
	version, err := manifest.ParseVersion(text)
	if err != nil || version.Minor == 0 {
		return manifest.Version{}
	}
	return series(version)
}
