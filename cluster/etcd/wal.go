package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kubestep/manifest"
)

// writeAheadLog is what a member's log says.
type writeAheadLog struct {
	memberID, clusterID ID
	// clusterVersion is the last one proposed, committed or not: a proposal that
	// reached the log may be committed as soon as the member is back.
	clusterVersion manifest.Version
	// hasWrites says that a client has proposed a change to a key.
	hasWrites bool
}

// readLog goes record by record, since the library's ReadAll holds the whole log in memory.
func readLog(dir string) (writeAheadLog, error) {
	var log writeAheadLog
	entries, err := os.ReadDir(dir)
	if err != nil {
		return log, fmt.Errorf("reading etcd's log: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !isLogSegment(e) })
	if len(entries) == 0 {
		return log, fmt.Errorf("%s holds no log", dir)
	}
	for i, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		err := log.readSegment(path)
		// A write torn by a crash ends the last segment; etcd cuts it off too.
		torn := errors.Is(err, io.ErrUnexpectedEOF) && i == len(entries)-1
		if err != nil && !torn {
			return log, fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return log, nil
}

func isLogSegment(entry os.DirEntry) bool { return filepath.Ext(entry.Name()) == ".wal" }

func (l *writeAheadLog) readSegment(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	decoder := wal.NewDecoder(fileutil.NewFileReader(file))
	for {
		var record walpb.Record
		if err := decoder.Decode(&record); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch record.GetType() {
		case wal.CrcType:
			decoder.UpdateCRC(record.GetCrc())
		case wal.MetadataType:
			var metadata pb.Metadata
			if err := proto.Unmarshal(record.Data, &metadata); err != nil {
				return err
			}
			l.memberID, l.clusterID = ID(metadata.GetNodeID()), ID(metadata.GetClusterID())
		case wal.EntryType:
			var entry raftpb.Entry
			if err := proto.Unmarshal(record.Data, &entry); err != nil {
				return err
			}
			l.readEntry(&entry)
		}
	}
}

func (l *writeAheadLog) readEntry(entry *raftpb.Entry) {
	if entry.GetType() != raftpb.EntryNormal {
		return
	}
	// Up to 3.5 the version is a write to the v2 store, whose request type the library has dropped.
	const v2Path, v2Value = 3, 4
	if string(bytesField(entry.Data, v2Path)) == "/0/version" {
		l.clusterVersion = cmp.Or(parseClusterVersion(string(bytesField(entry.Data, v2Value))), l.clusterVersion)
		return
	}
	var request pb.InternalRaftRequest
	if proto.Unmarshal(entry.Data, &request) != nil {
		return
	}
	l.clusterVersion = cmp.Or(parseClusterVersion(request.GetClusterVersionSet().GetVer()), l.clusterVersion)
	// A request to the v2 store can decode as one of these by chance, but it has no header.
	if request.Header != nil && (request.Put != nil || request.Txn != nil || request.DeleteRange != nil) {
		l.hasWrites = true
	}
}

// bytesField finds a field in a protobuf message without copying, or reading what follows it.
func bytesField(message []byte, want protowire.Number) []byte {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 {
			return nil
		}
		message = message[n:]
		if number == want && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message)
			return value
		}
		if n = protowire.ConsumeFieldValue(number, kind, message); n < 0 {
			return nil
		}
		message = message[n:]
	}
	return nil
}
