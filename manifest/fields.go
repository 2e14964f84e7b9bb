package manifest

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest/internal/source"
	"kubestep/manifest/merge"
)

// Fields returns the manifest as it is written, for comparing and merging.
func (f File) Fields() (*merge.Value, error) {
	if f.Err != nil {
		return nil, f.Err
	}
	encoded, err := toJSON(f.Data)
	if err != nil {
		return nil, err
	}
	return merge.Parse(encoded)
}

// WithChanges returns the file with those fields changed, and no other byte.
func (f File) WithChanges(changes []merge.Change) (File, error) {
	for _, change := range changes {
		fields, err := f.Fields()
		if err != nil {
			return File{}, err
		}
		want, err := decode(fields.With(change).JSON())
		if err == nil {
			f, err = f.edit(
				func(d *source.Document) (source.Edit, error) { return locateChange(d, fields, change) },
				func(pod *corev1.Pod) { *pod = *want })
		}
		if err != nil {
			return File{}, fmt.Errorf("%s: %w", change.Path, err)
		}
	}
	return f, nil
}

func locateChange(d *source.Document, fields *merge.Value, change merge.Change) (source.Edit, error) {
	parent, name := d.Root, change.Path[len(change.Path)-1]
	for _, key := range change.Path[:len(change.Path)-1] {
		parent, fields = source.Resolve(source.Entry(parent, entryIndex(parent, fields, key))), fields.At(key)
	}
	i := entryIndex(parent, fields, name)
	switch {
	case parent == nil || i < 0 && fields.At(name) != nil:
		return source.Edit{}, errors.New("the field cannot be found in the text")
	case change.To == nil:
		return d.Remove(parent, i)
	case i >= 0:
		return d.ReplaceWithJSON(source.Entry(parent, i), change.To.JSON())
	}
	if i = entryIndex(parent, fields, change.After); i < 0 {
		i = len(fields.Keys()) - 1
	}
	return d.InsertAfter(parent, i, name, change.To.JSON())
}

// entryIndex returns the position in the text of a map's or a list's entry, or -1.
func entryIndex(node *yaml.Node, fields *merge.Value, key string) int {
	if node == nil || node.Kind != yaml.MappingNode {
		return slices.Index(fields.Keys(), key)
	}
	if found, _ := source.Field(node, key); slices.Contains(node.Content, found) {
		return slices.Index(node.Content, found) / 2
	}
	return -1
}
