package merge

import (
	"maps"
	"slices"
)

// A Change replaces, adds or removes one value.
type Change struct {
	Path     Path
	From, To *Value
	// After is the key that an added value follows. If there is no such key, it goes last.
	After string
}

// Diff returns the changes that turn one object into another, except for the order of the items in its lists.
func Diff(from, to *Value) []Change { return diff(nil, from, to, "") }

func diff(path Path, from, to *Value, after string) (changes []Change) {
	if from == nil || to == nil || !from.sameKind(to) || from.scalar != nil {
		if from.Contains(to) {
			return nil
		}
		return []Change{{Path: path, From: from, To: to, After: after}}
	}
	after = ""
	for _, key := range to.keys {
		changes = append(changes, diff(append(slices.Clip(path), key), from.children[key], to.children[key], after)...)
		after = key
	}
	for _, key := range from.keys {
		if to.children[key] == nil {
			changes = append(changes, Change{Path: append(slices.Clip(path), key), From: from.children[key]})
		}
	}
	return changes
}

// With returns the value after the changes. It ignores a change whose parent is absent.
func (v *Value) With(changes ...Change) *Value {
	for _, change := range changes {
		v = v.with(change.Path, change)
	}
	return v
}

func (v *Value) with(path Path, change Change) *Value {
	if len(path) == 0 {
		return change.To
	}
	if v == nil || v.scalar != nil {
		return v
	}
	key, child := path[0], v.children[path[0]].with(path[1:], change)
	changed := &Value{isList: v.isList, keys: slices.Clone(v.keys), children: maps.Clone(v.children)}
	switch {
	case child == nil:
		changed.keys = slices.DeleteFunc(changed.keys, func(other string) bool { return other == key })
		delete(changed.children, key)
		return changed
	case v.children[key] != nil:
	case slices.Contains(v.keys, change.After):
		changed.keys = slices.Insert(changed.keys, slices.Index(v.keys, change.After)+1, key)
	default:
		changed.keys = append(changed.keys, key)
	}
	changed.children[key] = child
	return changed
}

// A Result is what becomes of changes that are carried to an object which has been edited.
type Result struct {
	// Changes apply to the edited object.
	Changes []Change
	// Conflicts are the changes to fields that have been edited too. Their From is the edited value.
	Conflicts []Change
}

// Onto is a three-way merge. It carries changes to an edited copy of the object that they were made to. A change inside
// a part that the edit has removed is left out.
func Onto(edited *Value, changes []Change) (result Result) {
	for _, change := range changes {
		found := edited.At(change.Path...)
		unedited := found.Contains(change.From)
		switch change.From = found; {
		case found.Contains(change.To):
		case len(change.Path) > 0 && edited.At(change.Path[:len(change.Path)-1]...) == nil:
		case unedited:
			result.Changes = append(result.Changes, change)
		default:
			result.Conflicts = append(result.Conflicts, change)
		}
	}
	return result
}
