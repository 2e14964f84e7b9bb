package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"kubestep/manifest/internal/source"
)

// maxSize is the kubelet's size limit for a manifest.
const maxSize = 10 << 20

// ErrUnreadable is wrapped by a File's Err when there is no text to examine: the
// file cannot be opened, is not a regular file, or is too large.
var ErrUnreadable = errors.New("cannot be read")

// File is a static pod manifest. Exactly one of Pod and Err is set.
type File struct {
	// Path is where the kubelet finds the file; it may be a symbolic link.
	Path string
	Data []byte
	// Pod is what the kubelet decodes, before defaults. Treat it as read-only.
	Pod *corev1.Pod
	// Err says why the kubelet cannot decode a pod from the file.
	Err error
}

// Name returns the file's name without its directory.
func (f File) Name() string { return filepath.Base(f.Path) }

// Parse decodes data as laxly as the kubelet does: unknown fields are dropped,
// the last of duplicate keys wins, and later documents are ignored.
func Parse(path string, data []byte) File {
	pod, err := decode(data)
	return File{Path: path, Data: data, Pod: pod, Err: err}
}

func decode(data []byte) (*corev1.Pod, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("%w: it is over the kubelet's limit of 10 MiB", ErrUnreadable)
	}
	encoded, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	if string(encoded) == "null" {
		return nil, errors.New("the file is empty")
	}
	var kind metav1.TypeMeta
	if err := json.UnmarshalCaseSensitivePreserveInts(encoded, &kind); err != nil {
		return nil, err
	}
	if kind.APIVersion != "v1" || kind.Kind != "Pod" {
		return nil, fmt.Errorf("not a pod: apiVersion is %q and kind is %q, want v1 and Pod",
			kind.APIVersion, kind.Kind)
	}
	pod := &corev1.Pod{}
	if err := json.UnmarshalCaseSensitivePreserveInts(encoded, pod); err != nil {
		return nil, err
	}
	return pod, nil
}

func toJSON(data []byte) ([]byte, error) {
	if source.IsJSON(data) {
		return data, nil
	}
	if err := source.CheckExpansion(data, maxSize); err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(data)
}

// Read reads one manifest, following symbolic links.
func Read(path string) File {
	data, err := readRegular(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return File{Path: path, Err: fmt.Errorf("%w: %w", ErrUnreadable, err)}
	}
	return Parse(path, data)
}

func readRegular(path string) ([]byte, error) {
	// Opening a device can have effects, and opening a FIFO waits for a writer.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if info.Size() > maxSize {
		return nil, errors.New("it is over the kubelet's limit of 10 MiB")
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxSize+1))
}

// ReadDir reads the files that the kubelet treats as manifests, in the same order: every file whose name does not
// start with a dot, whatever its extension.
func ReadDir(dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	const maxFiles = 1000 // each is compared with every other
	if len(entries) > maxFiles {
		return nil, fmt.Errorf("%s holds %d files, and the limit is %d", dir, len(entries), maxFiles)
	}
	var files []File
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			continue
		}
		files = append(files, Read(path))
	}
	return files, nil
}
