package etcd

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"

	"kubestep/manifest"
)

// Info describes a verified snapshot.
type Info struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Checksum is the SHA-256 that etcd appended, in hexadecimal.
	Checksum string `json:"checksum"`
	Revision int64  `json:"revision"`
	// Taken is the time of the last lease renewal in the data. A live control plane renews every few seconds, and that
	// time survives copying the file. If there is no lease, it is the file's modification time.
	Taken time.Time `json:"taken"`
	// Needs is the etcd minor that wrote the data, such as 3.6.0. That minor and the next can read it.
	Needs   manifest.Version `json:"needs,omitzero"`
	Members []Member         `json:"members"`
	Alarms  []Alarm          `json:"alarms,omitempty"`
	// Kubernetes says that the data holds a kube-system namespace.
	Kubernetes bool `json:"kubernetes"`
	// KubernetesVersion is the one in kubeadm-config. It is unknown if the cluster encrypts ConfigMaps.
	KubernetesVersion manifest.Version `json:"kubernetesVersion,omitzero"`
	// Authorities are the CAs that the cluster published. There are none if it encrypts ConfigMaps.
	Authorities []Authority `json:"authorities,omitempty"`
}

// ReadableBy reports whether that etcd can start on the restored data.
func (i Info) ReadableBy(etcd manifest.Version) bool {
	distance := etcd.MinorsAfter(i.Needs)
	return !i.Needs.IsZero() && (distance == 0 || distance == 1)
}

// Verify checks a snapshot's checksum and reads every key in it. The file is memory-mapped, so its pages count
// toward the resident set, but the kernel can reclaim them at any time.
func Verify(path string) (Info, error) {
	info, err := verify(path)
	if err != nil {
		return Info{}, fmt.Errorf("%s is not a usable etcd snapshot: %w", path, err)
	}
	return info, nil
}

func verify(path string) (Info, error) {
	stat, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	if !stat.Mode().IsRegular() {
		return Info{}, errors.New("it is not a regular file")
	}
	info := Info{Path: path, Size: stat.Size(), Taken: stat.ModTime().UTC()}
	if info.Checksum, err = verifyChecksum(path, info.Size); err != nil {
		return Info{}, err
	}
	err = viewBackend(path, func(tx *bolt.Tx) error {
		if tx.Size() > info.Size {
			return errors.New("it is truncated: its header counts more pages than it has")
		}
		b, err := readBackend(tx)
		if err != nil {
			return err
		}
		info.Revision, info.Needs, info.Members, info.Alarms = b.revision, b.version, b.members, storedAlarms(tx)
		var objects kubernetesObjects
		if err := scanKeys(tx, objects.visit); err != nil {
			return err
		}
		objects.describe(&info)
		return nil
	})
	return info, err
}

// verifyChecksum checks the SHA-256 that follows the database's pages.
func verifyChecksum(path string, size int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()

	const sector = 512
	var header [20]byte
	switch _, err := file.ReadAt(header[:], 0); {
	case size == 0:
		return "", errors.New("it is empty")
	case err != nil && !errors.Is(err, io.EOF):
		return "", err
	case bytes.HasPrefix(header[:], []byte{0x1f, 0x8b}):
		return "", errors.New("it is compressed with gzip; unpack it first")
	case !hasBoltMagic(header):
		return "", errors.New("it does not start as an etcd database does")
	case size%sector != sha256.Size:
		return "", errors.New("it does not end in a checksum, so it is truncated, " +
			"or a copy of member/snap/db and not a snapshot")
	}
	hash := sha256.New()
	if _, err := io.CopyN(hash, file, size-sha256.Size); err != nil {
		return "", err
	}
	stored := make([]byte, sha256.Size)
	if _, err := io.ReadFull(file, stored); err != nil {
		return "", err
	}
	if !bytes.Equal(stored, hash.Sum(nil)) {
		return "", errors.New("its checksum does not match, so it is corrupt or truncated")
	}
	return hex.EncodeToString(stored), nil
}

// hasBoltMagic checks for bbolt's magic number, which follows the first page's 16-byte header.
func hasBoltMagic(header [20]byte) bool { return binary.NativeEndian.Uint32(header[16:]) == 0xED0CDAED }

func storedAlarms(tx *bolt.Tx) []Alarm {
	bucket := tx.Bucket(schema.Alarm.Name())
	if bucket == nil {
		return nil
	}
	var alarms []Alarm
	cursor := bucket.Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		var alarm pb.AlarmMember
		if proto.Unmarshal(key, &alarm) == nil {
			alarms = appendNew(alarms, Alarm(alarm.Alarm.String()))
		}
	}
	return alarms
}

// scanKeys visits every stored revision, oldest first.
// The slices point into the file's mapping, and last as long as the transaction.
func scanKeys(tx *bolt.Tx, visit func(key, record []byte)) error {
	const keyField, revisionLength = 1, 17
	var previous []byte
	cursor := tx.Bucket(schema.Key.Name()).Cursor()
	for revision, record := cursor.First(); revision != nil; revision, record = cursor.Next() {
		if len(revision) < revisionLength || len(revision) > revisionLength+1 ||
			bytes.Compare(previous, revision) >= 0 {
			return fmt.Errorf("its keys are damaged after revision %d", mainRevision(previous))
		}
		previous = append(previous[:0], revision...)
		// A restore leaves one empty record, to carry the bumped revision.
		if len(record) > 0 {
			key := bytesField(record, keyField)
			if key == nil {
				return fmt.Errorf("its record for revision %d is damaged", mainRevision(revision))
			}
			visit(key, record)
		}
	}
	return nil
}
