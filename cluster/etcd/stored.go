package etcd

import (
	"cmp"
	"context"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// Stored describes the objects of one resource that the API server has written with one encryption key, or with none.
type Stored struct {
	// Group is empty unless it is part of the objects' keys, as it is for custom resources.
	Group, Resource string
	// Provider is such as "aescbc:v1:key1", or empty for objects that are not encrypted.
	Provider string
	Count    int
	// Key and Value are those of the object that was written longest ago. Value is only set if it is encrypted, and
	// lacks the prefix that names the provider.
	Key, Value []byte

	revision int64
}

var encryptedPrefix = regexp.MustCompile(`^k8s:enc:([^:]+:[^:]+:[^:]+):`)

// ReadStored reads every object under the API server's --etcd-prefix, a few at a time.
func ReadStored(ctx context.Context, access Access, prefix string) (stored []Stored, err error) {
	return readStored(ctx, access, prefix, &pb.RangeRequest{Limit: 200}, 0)
}

// ChangedSince counts the objects that have been created or changed after a revision. It needs no quorum.
func ChangedSince(ctx context.Context, access Access, prefix string, revision int64) ([]Stored, error) {
	return readStored(ctx, access, prefix, &pb.RangeRequest{Limit: 2000, KeysOnly: true, Serializable: true}, revision)
}

func readStored(
	ctx context.Context, access Access, prefix string, request *pb.RangeRequest, after int64,
) (stored []Stored, err error) {
	prefix = strings.TrimSuffix(path.Join("/", prefix), "/") + "/"
	err = access.withMember(ctx, func(conn *grpc.ClientConn) error {
		groups := map[[3]string]*Stored{}
		request.Key, request.RangeEnd = []byte(prefix), []byte(clientv3.GetPrefixRangeEnd(prefix))
		for more := true; more; {
			pageCtx, cancel := context.WithTimeout(ctx, 30*time.Second)
			page, err := pb.NewKVClient(conn).Range(pageCtx, request, grpc.MaxCallRecvMsgSize(math.MaxInt32))
			cancel()
			if err != nil {
				return err
			}
			for _, object := range page.Kvs {
				if object.ModRevision > after {
					addStored(groups, prefix, object)
				}
				request.Key = append(slices.Clone(object.Key), 0)
			}
			more = page.More
		}
		stored = nil
		for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b [3]string) int {
			return slices.Compare(a[:], b[:])
		}) {
			stored = append(stored, *groups[key])
		}
		return nil
	})
	return stored, err
}

// resourceNames has the resources whose keys in etcd begin with something other than their name.
var resourceNames = map[string]string{
	"minions": "nodes", "controllers": "replicationcontrollers", "ingress": "ingresses",
	"services/specs": "services", "services/endpoints": "endpoints",
}

func addStored(groups map[[3]string]*Stored, prefix string, object *mvccpb.KeyValue) {
	first, rest, _ := strings.Cut(strings.TrimPrefix(string(object.Key), prefix), "/")
	second, _, _ := strings.Cut(rest, "/")
	s := Stored{Resource: cmp.Or(resourceNames[first], resourceNames[first+"/"+second], first),
		revision: object.ModRevision}
	if strings.Contains(first, ".") {
		s.Group, s.Resource = first, second
	}
	if match := encryptedPrefix.FindSubmatch(object.Value); match != nil {
		s.Provider, s.Key, s.Value = string(match[1]), object.Key, object.Value[len(match[0]):]
	}
	key := [3]string{s.Group, s.Resource, s.Provider}
	known := groups[key]
	if known == nil || s.revision < known.revision {
		if known != nil {
			s.Count = known.Count
		}
		groups[key] = &s
	}
	groups[key].Count++
}
