package cli

import (
	"fmt"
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
