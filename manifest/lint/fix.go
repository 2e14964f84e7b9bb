package lint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/internal/source"
)

// A repair settles one finding by editing items of the container's command.
type repair struct {
	description string // in the past tense
	edits       []itemEdit
}

// An itemEdit replaces the list item that a word comes from, or removes it when text is empty.
type itemEdit struct {
	word argv.Word
	text string
}

// fixable offers a repair, unless a shell or a variable stands between the file and the program.
func (r *result) fixable(description string, edits ...itemEdit) *result {
	if !slices.ContainsFunc(edits, func(e itemEdit) bool { return e.word.InScript || e.word.Expanded || e.word.Opaque }) {
		r.repair = &repair{description, edits}
		r.Hint += ", or pass --fix"
	}
	return r
}

// removal returns the edits that delete a flag and its value.
func (f flag) removal() []itemEdit {
	if f.valueWord != f.word {
		return []itemEdit{{word: f.word}, {word: f.valueWord}}
	}
	return []itemEdit{{word: f.word}}
}

// rewrite returns the edit that changes a flag's value.
func (f flag) rewrite(value string) itemEdit {
	return itemEdit{f.valueWord, strings.TrimSuffix(f.valueWord.Text, f.value) + value}
}

// removal returns the edits that delete one entry of a list, and the flag with its last entry.
func (e entry) removal() []itemEdit {
	rest := slices.Delete(strings.Split(e.flag.value, ","), e.index, e.index+1)
	if value := strings.Join(rest, ","); strings.Trim(value, ", ") != "" {
		return []itemEdit{e.flag.rewrite(value)}
	}
	return e.flag.removal()
}

// droppable offers to delete an entry that is certain to be refused. Quotes would make the commas ambiguous.
func (r *result) droppable(e entry) {
	if r.Severity == Error && !strings.Contains(e.flag.value, `"`) {
		r.fixable(fmt.Sprintf("dropped %s from --%s", strings.TrimSpace(e.text), e.flag.name), e.removal()...)
	}
}

// Fix makes the repairs that need no judgement: it drops flags and names whose
// removal changes nothing, and renames etcd's flags. It gives one info finding
// for each, at its place in the original file. What it leaves, Check reports.
func Fix(file manifest.File, opts Options) (manifest.File, []Finding, error) {
	if file.Err != nil {
		return file, nil, nil
	}
	opts.Host = nil // no repair depends on it
	original := repairable(file, opts)
	fixed, pending := file, original
	var made []Finding
	for len(pending) > 0 {
		next := pending[0]
		var err error
		if fixed, err = next.repair.apply(fixed); err != nil {
			return file, nil, fmt.Errorf("%s: cannot fix %q: %w; edit the file by hand", file.Name(), next.Message, err)
		}
		if i := slices.IndexFunc(original, func(r *result) bool { return r.repair.description == next.repair.description }); i >= 0 {
			next = original[i]
			original = slices.Delete(slices.Clone(original), i, i+1)
		}
		finding := next.Finding
		finding.Severity, finding.Message, finding.Hint = Info, "fixed: "+next.repair.description, ""
		made = append(made, finding)
		// One repair can change the next, as when two share a flag. Each removes a
		// name that the release lacks or deprecates and adds none, so this ends.
		pending = repairable(fixed, opts)
	}
	return fixed, made, nil
}

func repairable(file manifest.File, opts Options) []*result {
	return slices.DeleteFunc(examine([]manifest.File{file}, 0, opts), func(r *result) bool { return r.repair == nil })
}

func (r *repair) apply(file manifest.File) (manifest.File, error) {
	edits := slices.Clone(r.edits)
	slices.SortFunc(edits, func(a, b itemEdit) int { return cmp.Compare(b.word.Index, a.word.Index) }) // so that indexes stay true
	for _, edit := range edits {
		var err error
		if file, err = edit.apply(file); err != nil {
			return manifest.File{}, err
		}
	}
	return file, nil
}

func (e itemEdit) apply(file manifest.File) (manifest.File, error) {
	d, err := source.Parse(file.Data)
	if err != nil {
		return manifest.File{}, err
	}
	want := file.Pod.DeepCopy()
	container := &want.Spec.Containers[file.ContainerIndex()]
	items := &container.Command
	if e.word.Field == argv.FieldArgs {
		items = &container.Args
	}
	list := placeOf(d.Root).field("spec", "containers").item(file.ContainerIndex()).field(string(e.word.Field))
	item := list.item(e.word.Index)
	if item.node == nil {
		return manifest.File{}, errors.New("the argument cannot be found in the text")
	}

	var edit source.Edit
	if e.text == "" {
		*items = slices.Delete(*items, e.word.Index, e.word.Index+1)
		edit, err = d.Remove(list.node, e.word.Index)
	} else {
		(*items)[e.word.Index] = e.text
		edit, err = d.Replace(item.node, e.text)
	}
	if err != nil {
		return manifest.File{}, err
	}
	data, err := d.Apply(edit)
	if err != nil {
		return manifest.File{}, err
	}
	edited := manifest.Parse(file.Path, data)
	if edited.Err != nil || !equality.Semantic.DeepEqual(edited.Pod, want) {
		return manifest.File{}, errors.New("the edit would change something else too, as when a YAML anchor shares the value")
	}
	return edited, nil
}
