package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"kubestep/manifest"
)

// versionFlag takes a version with or without its "v".
type versionFlag struct{ value *manifest.Version }

func (f versionFlag) Type() string { return "version" }

func (f versionFlag) Set(text string) (err error) {
	*f.value, err = manifest.ParseVersion(text)
	return err
}

func (f versionFlag) String() string {
	if f.value.IsZero() {
		return ""
	}
	return f.value.String()
}

// listFlag takes values one to a flag, or separated by commas.
type listFlag[T any] struct {
	values *[]T
	parse  func(string) (T, error)
}

func (f listFlag[T]) Type() string { return "list" }

func (f listFlag[T]) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		value, err := f.parse(item)
		if err != nil {
			return err
		}
		*f.values = append(*f.values, value)
	}
	return nil
}

func (f listFlag[T]) String() string {
	items := make([]string, len(*f.values))
	for i, value := range *f.values {
		items[i] = fmt.Sprint(value)
	}
	return strings.Join(items, ",")
}

// endpointFlag takes the path of a socket, with or without unix://.
type endpointFlag struct{ value *string }

func (f endpointFlag) Type() string   { return "string" }
func (f endpointFlag) String() string { return *f.value }

func (f endpointFlag) Set(text string) error {
	if !filepath.IsAbs(strings.TrimPrefix(text, "unix://")) {
		return errors.New("give the socket's full path, such as unix:///run/containerd/containerd.sock")
	}
	*f.value = text
	return nil
}
