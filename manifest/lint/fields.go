package lint

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest/internal/source"
)

const (
	ruleFieldUnknown Rule = "field-unknown"
	ruleKeyDuplicate Rule = "key-duplicate"
)

var (
	podType         = reflect.TypeFor[corev1.Pod]()
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()
)

// A fieldWalk compares a document with the Pod type.
type fieldWalk struct {
	*checker
	// seen keeps aliases from multiplying the work, and the findings.
	seen map[*yaml.Node]bool
	// mistyped is called for each value of the wrong type. When it is nil, types are not checked.
	mistyped func(node *yaml.Node, path string, want reflect.Type, err error)
}

func (c *checker) checkFields() {
	fieldWalk{checker: c, seen: map[*yaml.Node]bool{}}.value(c.doc().Root, "", []reflect.Type{podType})
}

// value examines a node, whose type is the last of types; those before it are its ancestors'.
func (w fieldWalk) value(node *yaml.Node, path string, types []reflect.Type) {
	node = source.Resolve(node)
	if node == nil || node.Tag == "!!null" || w.seen[node] {
		return
	}
	w.seen[node] = true
	want := types[len(types)-1]
	switch opaque := reflect.PointerTo(want).Implements(unmarshalerType); {
	case !opaque && node.Kind == yaml.MappingNode && (want.Kind() == reflect.Struct || want.Kind() == reflect.Map):
		w.mapping(node, path, types)
	case node.Kind == yaml.SequenceNode && want.Kind() == reflect.Slice:
		for i, item := range node.Content {
			w.value(item, fmt.Sprintf("%s[%d]", path, i), append(types, deref(want.Elem())))
		}
	case w.mistyped != nil:
		if err := decodesAs(node, want); err != nil {
			w.mistyped(node, path, want, err)
		}
	}
}

func (w fieldWalk) mapping(node *yaml.Node, path string, types []reflect.Type) {
	want := types[len(types)-1]
	fields := fieldsOf(want)
	earlier := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			w.merged(value, path, types)
			continue
		}
		name := source.Resolve(key).Value
		if first := earlier[name]; first != nil {
			w.report(ruleKeyDuplicate, Warning, placeOf(key).at,
				"%q is given twice, and the kubelet drops the one on line %d", name, first.Line).
				hint("merge the two, or add the \"- \" that starts a new list item")
		}
		earlier[name] = key
		inner := strings.TrimPrefix(path+"."+name, ".")
		if want.Kind() == reflect.Map {
			w.value(value, inner, append(types, deref(want.Elem())))
		} else if fieldType, ok := fields[name]; ok {
			w.value(value, inner, append(types, fieldType))
		} else if !holdsAnchor(value) || path != "" {
			w.unknown(key, inner, types)
		}
	}
}

func (w fieldWalk) merged(value *yaml.Node, path string, types []reflect.Type) {
	if value.Kind != yaml.SequenceNode {
		w.value(value, path, types)
		return
	}
	for _, item := range value.Content {
		w.value(item, path, types)
	}
}

// holdsAnchor recognises a top-level key that exists only to be referred to.
func holdsAnchor(node *yaml.Node) bool {
	return node.Anchor != "" || slices.ContainsFunc(node.Content, holdsAnchor)
}

func (w fieldWalk) unknown(key *yaml.Node, path string, types []reflect.Type) {
	name, fields := source.Resolve(key).Value, fieldsOf(types[len(types)-1])
	names := slices.Sorted(maps.Keys(fields))
	// A volume left without a source silently becomes an empty directory.
	_, losesSource := fieldsOf(reflect.TypeFor[corev1.VolumeSource]())[nearest(name, names)]
	losesSource = losesSource && types[len(types)-1] == reflect.TypeFor[corev1.Volume]()

	r := w.report(ruleFieldUnknown, errorIf(losesSource), placeOf(key).at,
		"a pod has no field %s, so the kubelet drops it", path).
		hint("delete it")
	if losesSource {
		r.Message += " and mounts an empty directory"
	}
	has := func(t reflect.Type) bool { _, ok := fieldsOf(t)[name]; return ok }
	holds := func(t reflect.Type) bool { return has(t) || t.Kind() == reflect.Slice && has(deref(t.Elem())) }
	if slices.ContainsFunc(types, has) {
		r.hint("%s belongs further out: indent it less", name)
	} else if slices.ContainsFunc(slices.Collect(maps.Values(fields)), holds) {
		r.hint("%s belongs further in: indent it more", name)
	} else {
		r.suggest("", name, names)
	}
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// fieldsOf maps a struct's JSON names to their types.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = deref(field.Type)
		} else if field.Anonymous {
			maps.Copy(fields, fieldsOf(field.Type))
		}
	}
	return fields
}
