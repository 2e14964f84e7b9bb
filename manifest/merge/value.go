// Package merge compares Kubernetes objects field by field, and carries changes from one copy of an object to another.
//
// The items of a list are matched by name instead of by position, and a container's flags by the flag's name.
package merge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// A Value is an object or any part of one. It is never changed. Nil stands for a field that is absent.
type Value struct {
	// scalar is JSON. It is nil for a map or a list.
	scalar   json.RawMessage
	isList   bool
	keys     []string
	children map[string]*Value
}

// A Path has the key of each field or list item on the way to a value.
type Path []string

func (p Path) String() string { return strings.Join(p, ".") }

// Parse reads YAML or JSON.
func Parse(data []byte) (*Value, error) {
	if !json.Valid(data) {
		var err error
		if data, err = yaml.YAMLToJSON(data); err != nil {
			return nil, err
		}
	}
	return decode(bytes.TrimSpace(data)), nil
}

// decode takes valid JSON.
func decode(data json.RawMessage) *Value {
	v := &Value{children: map[string]*Value{}}
	switch data[0] {
	case '{':
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(data, &fields)
		v.keys = slices.Sorted(maps.Keys(fields))
		for key, field := range fields {
			v.children[key] = decode(field)
		}
	case '[':
		var items []json.RawMessage
		_ = json.Unmarshal(data, &items)
		v.isList = true
		uses := map[string]int{}
		for _, data := range items {
			item := decode(data)
			key := item.keyInList()
			if uses[key]++; uses[key] > 1 {
				key = fmt.Sprintf("%s#%d", key, uses[key])
			}
			v.keys, v.children[key] = append(v.keys, key), item
		}
	case '"':
		v.scalar = data
		v = String(v.Text()) // one text can be escaped in several ways
	default:
		v.scalar = data
	}
	return v
}

func (v *Value) keyInList() string {
	if flag, _, _ := strings.Cut(v.Text(), "="); strings.HasPrefix(flag, "--") {
		return flag
	}
	return cmp.Or(v.Text(), v.At("mountPath").Text(), v.At("name").Text(), string(v.JSON()))
}

// String returns a text as a Value.
func String(text string) *Value {
	encoded, _ := json.Marshal(text) // a string always encodes
	return &Value{scalar: encoded}
}

// Text returns a string's content, or "" for any other value.
func (v *Value) Text() (text string) {
	if v != nil {
		_ = json.Unmarshal(v.scalar, &text)
	}
	return text
}

// At returns the value at a path, or nil.
func (v *Value) At(path ...string) *Value {
	for _, key := range path {
		if v == nil {
			break
		}
		v = v.children[key]
	}
	return v
}

// Keys returns the keys of a map or a list, in order.
func (v *Value) Keys() []string {
	if v == nil {
		return nil
	}
	return slices.Clone(v.keys)
}

// JSON returns the value on one line. An absent one is empty.
func (v *Value) JSON() []byte {
	if v == nil {
		return nil
	}
	if v.scalar != nil {
		return v.scalar
	}
	entries := make([][]byte, len(v.keys))
	for i, key := range v.keys {
		if entries[i] = v.children[key].JSON(); !v.isList {
			entries[i] = fmt.Appendf(nil, "%s:%s", String(key).scalar, entries[i])
		}
	}
	if v.isList {
		return fmt.Appendf(nil, "[%s]", bytes.Join(entries, []byte(",")))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(entries, []byte(",")))
}

// YAML returns the value as kubectl prints it. An absent one is empty.
func (v *Value) YAML() []byte {
	if v == nil {
		return nil
	}
	text, _ := yaml.JSONToYAML(v.JSON()) // it is valid JSON
	return text
}

// Contains reports whether v has every field of another value. It may have more, such as the API server's defaults.
// Only an absent value contains an absent one.
func (v *Value) Contains(other *Value) bool {
	if v == nil || other == nil {
		return v == other
	}
	return v.sameKind(other) && bytes.Equal(v.scalar, other.scalar) &&
		!slices.ContainsFunc(other.keys, func(key string) bool { return !v.children[key].Contains(other.children[key]) })
}

func (v *Value) sameKind(other *Value) bool {
	return v.isList == other.isList && (v.scalar == nil) == (other.scalar == nil)
}
